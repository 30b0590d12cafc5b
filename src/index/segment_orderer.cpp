#include "index/segment_orderer.hpp"

namespace corpuscat {

SegmentOrderer::SegmentOrderer(const Job& job, const Device& device,
                               const DistributedArray<u32>& lengths,
                               std::vector<CorpusSource> corpora, const DistributedBitmap& members,
                               ReadingProgress progress)
    : job_(job),
      device_(device),
      lengths_(lengths),
      corpora_(std::move(corpora)),
      members_(members),
      progress_(std::move(progress)),
      epoch_bins_(corpora_.size()),
      waves_(job, device) {}

PartList& SegmentOrderer::member_list() {
  if (member_list_) return *member_list_;
  const bool has_all = std::ranges::all_of(corpora_, [](const CorpusSource& corpus) {
    return corpus.epoch.documents == corpus.documents.size();
  });
  const std::vector<Range> documents = documents_of(corpora_);
  return has_all ? member_list_.emplace(job_, device_, lengths_, documents)
                 : member_list_.emplace(job_, device_, lengths_, documents, members_,
                                        std::span<const Part>(), false);
}

const SegmentPacker& SegmentOrderer::begin(const SegmentRules& rules) {
  packer_.reset();
  source_.emplace(
      job_, device_, lengths_, corpora_, progress_, [this]() -> PartList& { return member_list(); },
      waves_, rules);
  packer_ = rules.is_best_fit ? best_fit_packer(*source_, epoch_bins_) : concat_packer(*source_);
  job_.journal.lap("pack");
  return *packer_;
}

OrderedSegment SegmentOrderer::order(const std::vector<u64>& drawn, bool is_last) {
  std::optional<TokenSet> read;
  if (!is_last) read.emplace(job_, lengths_);
  OrderedSegment segment = packer_->order(drawn, read ? &*read : nullptr);
  packer_.reset();
  source_.reset();
  job_.journal.lap("pack");
  if (is_last) return segment;

  std::vector<Range> begun_anew;
  for (u64 c = 0; c < corpora_.size(); ++c) {
    progress_.epochs[c] += segment.epochs_begun[c];
    if (segment.epochs_begun[c] != 0) begun_anew.push_back(corpora_[c].documents);
  }
  read->settle();
  progress_.unread.reset(begun_anew, members_);
  progress_.unread.subtract(*read);
  job_.journal.lap("carry");
  return segment;
}

}  // namespace corpuscat
