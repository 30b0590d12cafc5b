#include "index/segment_orderer.hpp"

namespace corpuscat {

SegmentOrderer::SegmentOrderer(const Job& job, const Device& device,
                               const DistributedArray<u32>& lengths,
                               std::vector<CorpusSource> corpora, const DistributedBitmap& members,
                               ReadingProgress progress, const DocumentUse& use)
    : job_(job),
      device_(device),
      lengths_(lengths),
      corpora_(std::move(corpora)),
      members_(members),
      progress_(std::move(progress)),
      use_(use),
      epoch_bins_(corpora_.size()),
      waves_(job, device) {}

PartList& SegmentOrderer::member_list() {
  if (member_list_) return *member_list_;
  const std::vector<Range> documents = documents_of(corpora_);
  if (use_.needs_sorting()) {
    const std::vector<DistributedBitmap> bitmaps = use_.by_copy(job_, members_);
    std::vector<StreamSorter::Copy> copies;
    for (const DistributedBitmap& bitmap : bitmaps) copies.push_back({bitmap});
    return member_list_.emplace(
        job_, device_, StreamSorter(job_, device_, lengths_, documents, use_, copies, false));
  }
  const bool has_all = std::ranges::all_of(corpora_, [](const CorpusSource& corpus) {
    return corpus.epoch.documents == corpus.documents.size();
  });
  return has_all ? member_list_.emplace(job_, device_, lengths_, documents)
                 : member_list_.emplace(job_, device_, lengths_, documents, members_,
                                        std::span<const Part>(), false);
}

DistributedBitmap SegmentOrderer::members_with(std::span<const u64> counts) const {
  return use_.in_streams(job_, members_, documents_of(corpora_), {counts.begin(), counts.end()});
}

void SegmentOrderer::list_rest(bool skips_empty) {
  rest_.reset();
  selected_rest_.clear();
  if (use_.is_selected) {
    for (const DistributedBitmap& used : use_.by_copy(job_, members_with(progress_.epochs)))
      selected_rest_.emplace_back(progress_.unread[selected_rest_.size()].copy()).keep_only(used);
  }
  const std::vector<TokenSet>& rest = use_.is_selected ? selected_rest_ : progress_.unread;
  const std::vector<Range> documents = documents_of(corpora_);
  if (!use_.needs_sorting()) {
    rest_.emplace(job_, device_, lengths_, documents, rest[0].whole, rest[0].parts, skips_empty);
    return;
  }
  std::vector<StreamSorter::Copy> copies;
  for (const TokenSet& copy : rest) copies.push_back({copy.whole, copy.parts});
  rest_.emplace(job_, device_,
                StreamSorter(job_, device_, lengths_, documents, use_, copies, skips_empty));
}

const SegmentPacker& SegmentOrderer::begin(const SegmentRules& rules) {
  packer_.reset();
  source_.reset();
  // Unless it is a sample of its own, an empty document has nothing left to read.
  list_rest(rules.seq_len != 0);
  source_.emplace(
      job_, device_, corpora_, progress_.epochs, *rest_,
      [this]() -> PartList& { return member_list(); }, waves_, rules);
  packer_ = rules.is_best_fit ? best_fit_packer(*source_, epoch_bins_) : concat_packer(*source_);
  job_.journal.lap("pack");
  return *packer_;
}

OrderedSegment SegmentOrderer::order(const std::vector<u64>& drawn, bool is_last) {
  std::optional<ReadTokens> read;
  if (!is_last) read.emplace(job_, lengths_, use_.most_copies > 1);
  OrderedSegment segment = packer_->order(drawn, read ? &*read : nullptr);
  packer_.reset();
  source_.reset();
  rest_.reset();
  selected_rest_.clear();
  job_.journal.lap("pack");
  if (is_last) return segment;

  for (u64 c = 0; c < corpora_.size(); ++c) progress_.epochs[c] += segment.epochs_begun[c];
  progress_.begin_epoch(members_with(segment.epochs_begun));
  progress_.take_away(job_, std::move(*read));
  job_.journal.lap("carry");
  return segment;
}

}  // namespace corpuscat
