#include "lineage/file_history.hpp"

#include "base/text.hpp"
#include "plan/megatron.hpp"

namespace corpuscat {

FileHistories::FileHistories(const FileTable& files, const Parent* parent, const Matches& matches)
    : files_(files), parent_(parent), histories_(files.size()) {
  std::set<u64> read_corpora;
  for (u64 s = 0; parent != nullptr && s < parent->train().corpus.size(); ++s) {
    const SegmentTable& last = parent->train().segments[parent->kept() - 1];
    if (last.first_sample[s] + last.drawn[s] != 0) read_corpora.insert(parent->train().corpus[s]);
  }
  for (u64 f = 0; f < files.size(); ++f) {
    FileHistory& history = histories_[matches.first_row[f]];
    history.excluded = most(history.excluded, files.excluded_in(f).size());
    if (parent == nullptr || files.documents_in(f) == 0) continue;
    if (!parent->is_in_train(f)) {
      history.is_held_out = true;
      continue;
    }
    history.is_in_train = true;
    const u64 joined = files.first_segment.size() == 0 ? 0 : files.first_segment[f];
    history.is_read =
        history.is_read || (joined < parent->kept() && read_corpora.contains(files.corpus_of(f)));
  }
}

std::vector<std::string> FileHistories::harms_of(u64 file) const {
  const FileHistory& history = histories_[file];
  std::vector<std::string> harms;
  if (history.is_held_out || (history.is_in_train && has_held_out_share(file)))
    harms.emplace_back("its validation or test documents may be trained on");
  if (history.is_read && splits_by_place())
    harms.emplace_back("documents that were trained on may move into validation");
  if (history.excluded != 0)
    harms.push_back(cat("its ", counted(history.excluded, "excluded document"), " may come back"));
  if (history.is_read) harms.emplace_back("documents that were read may repeat within the epoch");
  return harms;
}

bool FileHistories::splits_by_place() const {
  return parent_->recipe().divides() && parent_->recipe().splits_by_position();
}

bool FileHistories::has_held_out_share(u64 file) const {
  if (!splits_by_place()) return false;
  const u64 key = parent_->split_key(file);
  if (parent_->splits_by_range())
    return sequences_of(key, {.share = 0}, split_bounds(parent_->recipe())).end < key;
  const SplitRule rule = split_rule(parent_->recipe());
  for (u64 d = 0; d < files_.documents_in(file); ++d) {
    if (rule(key, d) != 0) return true;
  }
  return false;
}

std::string listed(const std::vector<std::string>& clauses) {
  std::string text;
  for (u64 i = 0; i < clauses.size(); ++i)
    text += (i == 0 ? "" : (i + 1 == clauses.size() ? ", and " : ", ")) + clauses[i];
  return text;
}

}  // namespace corpuscat
