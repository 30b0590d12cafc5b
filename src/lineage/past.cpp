#include "lineage/past.hpp"

#include "base/text.hpp"
#include "plan/megatron.hpp"

namespace corpuscat {

Pasts::Pasts(const FileTable& files, const Parent* parent, const Matches& matches)
    : files_(files), parent_(parent), pasts_(files.size()) {
  for (u64 f = 0; f < files.size(); ++f) {
    Past& past = pasts_[matches.first_row[f]];
    past.excluded = most(past.excluded, files.excluded_in(f).size());
    if (parent == nullptr || files.documents_in(f) == 0) continue;
    if (!parent->is_in_train(f)) {
      past.is_held_out = true;
      continue;
    }
    past.is_in_train = true;
    const SegmentTable& last = parent->train().segments[parent->kept() - 1];
    const u64 corpus = files.corpus_of(f);
    const u64 joined = files.first_segment.size() == 0 ? 0 : files.first_segment[f];
    past.is_read = past.is_read ||
                   (joined < parent->kept() && last.first_sample[corpus] + last.drawn[corpus] != 0);
  }
}

std::vector<std::string> Pasts::harms_of(u64 file) const {
  const Past& past = pasts_[file];
  std::vector<std::string> harms;
  if (past.is_held_out || (past.is_in_train && has_held_out_share(file)))
    harms.emplace_back("its validation or test documents may be trained on");
  if (past.is_read && splits_by_place())
    harms.emplace_back("documents that were trained on may move into validation");
  if (past.excluded != 0)
    harms.push_back(cat("its ", counted(past.excluded, "excluded document"), " may come back"));
  if (past.is_read) harms.emplace_back("documents that were read may repeat within the epoch");
  return harms;
}

bool Pasts::splits_by_place() const {
  return parent_->recipe().divides() && !parent_->recipe().splits_by_content.value_or(false);
}

bool Pasts::has_held_out_share(u64 file) const {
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
