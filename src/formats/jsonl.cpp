// A document is a line that is not blank. Its extent runs on to the next one, so the file is
// packed.
#include <cstring>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "formats/content_sample.hpp"
#include "formats/detail/codecs.hpp"
#include "formats/detail/extents.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Finds the lines that follow the line ends in `part`, and the first line if `part` starts at 0.
class LineFinder {
 public:
  explicit LineFinder(Range part) : at(part.begin), end_(part.end), is_in_line_(part.begin != 0) {}

  bool is_done() const { return is_in_line_ ? at >= end_ : start_ > end_; }

  /// Takes the bytes from `at` on.
  void feed(std::string_view bytes) {
    const u64 origin = at;
    if (origin == 0 && bytes.starts_with(kByteOrderMark)) start_ = at = kByteOrderMark.size();
    while (at < origin + bytes.size() && !is_done()) {
      const char* next = &bytes[at - origin];
      if (is_in_line_) {
        const auto* line_end =
            static_cast<const char*>(std::memchr(next, '\n', origin + bytes.size() - at));
        is_in_line_ = line_end == nullptr;
        start_ = at = origin + (is_in_line_ ? bytes.size() : line_end + 1 - bytes.data());
        continue;
      }
      ++at;
      if (*next == '\n') start_ = at;
      is_in_line_ = *next != '\n' && *next != '\r' && *next != ' ' && *next != '\t';
      if (is_in_line_) starts.push_back(start_);
    }
  }

  u64 at;
  std::vector<u64> starts;

 private:
  u64 end_;
  bool is_in_line_;
  u64 start_ = 0;
};

std::vector<u64> lines_in(const File& file, Range part) {
  const u64 size = file.status().size;
  LineFinder finder(part);
  std::string buffer(least(size, u64{1} << 17), '\0');
  while (!finder.is_done() && finder.at < size) {
    const u64 count = least(buffer.size(), size - finder.at);
    file.read(finder.at, buffer.data(), count);
    finder.feed({buffer.data(), count});
  }
  return std::move(finder.starts);
}

}  // namespace

Probed probe_jsonl(const File& file, const ProbeContext& context) {
  constexpr u64 kPart = u64{16} << 20;
  const Compression compression = sniff_compression(file);
  u64 size = file.status().size;
  std::vector<std::vector<u64>> parts;
  ContentSample sample;
  if (compression == Compression::kNone) {
    if (size > 0 && !file.path().ends_with(".jsonl") && !file.path().ends_with(".ndjson")) {
      throw DataError(file.path(), "byte 0", "not gzip, zstd or bzip2, as its name says");
    }
    parts.resize(ceil_div(size, kPart));
    parallel_for(parts.size(), context.threads, [&](u64 i) {
      parts[i] = lines_in(file, {i * kPart, (i + 1) * kPart});
    });
  } else {
    LineFinder finder({0, UINT64_MAX});
    Unpacker unpacker(file, compression);
    ContentSampler sampler(context.sampled.tokens);
    for (std::string_view piece; !(piece = unpacker.next()).empty();) {
      const u64 offset = finder.at;
      finder.feed(piece);
      if (!finder.starts.empty())
        sampler.add(piece.substr(most(finder.starts[0], offset) - offset), TokenType::kText);
    }
    sample = sampler.finish();
    size = finder.at;
    parts.push_back(std::move(finder.starts));
  }
  parts.push_back({size});
  Extents extents(file);
  std::optional<u64> before;
  for (const auto& starts : parts) {
    for (const u64 start : starts) {
      if (before) extents.add(*before, start - *before);
      before = start;
    }
  }
  return extents.finish({.sample = sample,
                         .format = Format::kJsonl,
                         .token_type = TokenType::kText,
                         .compression = compression},
                        context.store, "", size);
}

}  // namespace corpuscat
