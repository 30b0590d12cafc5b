#include "tokenize/task.hpp"

#include <algorithm>
#include <iomanip>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "scan/held_out.hpp"

namespace corpuscat {

TokenizeCounts& TokenizeCounts::operator+=(const TokenizeCounts& other) {
  documents += other.documents;
  tokens += other.tokens;
  text_bytes += other.text_bytes;
  empty += other.empty;
  converted += other.converted;
  without_eod += other.without_eod;
  skipped += other.skipped;
  damaged += other.damaged;
  kept_columns |= other.kept_columns;
  return *this;
}

TokenizeCounts TokenizeTask::counts() const {
  TokenizeCounts sum;
  for (const WrittenShard& shard : shards) sum += shard.counts;
  return sum;
}

std::string TokenizeTask::shard_name(u64 shard) const {
  const std::string mark = held_out_mark(slices[0].input.path);
  return cat(std::setfill('0'), std::setw(6), number, "-", std::setw(5), shard,
             mark.empty() ? "" : "-", mark);
}

std::string TokenizeTask::shard_prefix(const std::string& output, u64 shard) const {
  return join(join(output, folder), shard_name(shard));
}

std::string held_out_mark(std::string_view path) {
  const std::string word = held_out_word(name_of(path));
  return word == "dev" ? "heldout" : word;  // "dev" counts only at the start of a name.
}

bool goes_before(std::string_view path, std::string_view other) {
  return std::pair(parent_of(path), name_of(path)) < std::pair(parent_of(other), name_of(other));
}

const InputFile* find_input(const std::vector<InputFile>& inputs, std::string_view path) {
  const auto found = std::ranges::partition_point(
      inputs, [&](const InputFile& file) { return goes_before(file.input.path, path); });
  return found != inputs.end() && found->input.path == path ? &*found : nullptr;
}

}  // namespace corpuscat
