#pragma once

#include "index/segment_packer.hpp"

namespace corpuscat {

/// Orders a split segment after segment, on all ranks, and carries the unread rest of each epoch
/// from one to the next. Every member that is not const is collective.
class SegmentOrderer {
 public:
  /// The split may use the documents of `members`, which must all lie in `corpora`. `progress` is
  /// where it stands before its first segment. All references must outlive the orderer.
  SegmentOrderer(const Job& job, const Device& device, const DistributedArray<u32>& lengths,
                 std::vector<CorpusSource> corpora, const DistributedBitmap& members,
                 ReadingProgress progress, const DocumentUse& use = {});

  const ReadingProgress& progress() const { return progress_; }

  /// Begins a segment, in place of any that was begun and not ordered. The result says what each
  /// corpus has for it, and lasts until `order`.
  const SegmentPacker& begin(const SegmentRules& rules);
  /// Ends that segment, with `drawn` samples of each corpus. With `is_last`, `progress` stays as it
  /// is. The result may outlive the orderer.
  OrderedSegment order(const std::vector<u64>& drawn, bool is_last);

 private:
  PartList& member_list();
  /// Sets `rest_`, and `selected_rest_` if that is needed.
  void list_rest(bool skips_empty);
  /// The members of the streams whose count is not zero.
  DistributedBitmap members_with(std::span<const u64> counts) const;

  const Job& job_;
  const Device& device_;
  const DistributedArray<u32>& lengths_;
  std::vector<CorpusSource> corpora_;
  const DistributedBitmap& members_;
  ReadingProgress progress_;
  DocumentUse use_;
  std::optional<PartList> member_list_;  ///< This is made when a whole epoch is first needed.
  std::vector<EpochBins> epoch_bins_;
  Waves waves_;  ///< Its buffers serve one segment after another.
  /// With a selection, this is what the split may use of each copy of `progress_`.
  std::vector<TokenSet> selected_rest_;
  std::optional<PartList> rest_;
  std::optional<SegmentSource> source_;
  std::unique_ptr<SegmentPacker> packer_;
};

}  // namespace corpuscat
