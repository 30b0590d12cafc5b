#pragma once

#include "index/pack.hpp"
#include "index/waves.hpp"

namespace corpuscat {

/// What decides the order of a segment, besides its documents. docs/order.md has the formulas.
struct SegmentRules : SampleLayout {
  u64 segment = 0;  ///< The segment's number in its split.
  ShuffleBlocks blocks{};
  /// A trimmed segment keeps only what it serves. Any other keeps each epoch that it begins, whole.
  bool is_trimmed = false;
};

/// A corpus, as one split has it.
struct CorpusSource {
  u64 key = 0;      ///< The corpus's `stream_key`.
  Range documents;  ///< These are all its documents, also those that the split may not use.
  Tally epoch;      ///< The split may use this much of them.
};

/// The documents that a segment's streams go through: first the unread *rest* of the current
/// epoch, if one has begun, and then whole epochs.
class SegmentSource {
 public:
  enum class Span : u8 { kRest, kEpochs };

  /// Collective. `members` gives the list of an epoch's documents, and is collective too. All
  /// references must outlive the source, and `progress` must stay unchanged while it is used.
  SegmentSource(const Job& job, const Device& device, const DistributedArray<u32>& lengths,
                std::span<const CorpusSource> corpora, const ReadingProgress& progress,
                std::function<PartList&()> members, Waves& waves, const SegmentRules& rules);

  const Job& job() const { return job_; }
  const SegmentRules& rules() const { return rules_; }
  std::span<const CorpusSource> corpora() const { return corpora_; }
  /// The counts that are known before any document is ordered.
  const std::vector<StreamCounts>& counts() const { return counts_; }

  /// Collective. Puts `slices` in order with the kernels, and visits them as `Waves::run` does.
  /// The places of whole epochs count on from the start of the stream's first.
  void order(Span span, std::span<const Slice> slices, u64 unit,
             const std::function<void(const Wave&)>& visit);

 private:
  const Job& job_;
  const Device& device_;
  std::span<const CorpusSource> corpora_;
  SegmentRules rules_;
  PartList rest_;
  std::function<PartList&()> members_;
  std::vector<StreamCounts> counts_;
  Waves& waves_;
};

/// The documents of each corpus.
std::vector<Range> documents_of(std::span<const CorpusSource> corpora);

}  // namespace corpuscat
