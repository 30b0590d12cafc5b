#pragma once

#include "cluster/job.hpp"
#include "index/segment_sinks.hpp"
#include "lineage/parent.hpp"

namespace corpuscat {

/// The segments that a split keeps from the parent: of train, those before the cut, and of any
/// other split, all.
class KeptSegments {
 public:
  /// The request's corpora must begin with the parent's, and each with the shards that it had.
  /// `parent` must outlive this object.
  KeptSegments(const Parent& parent, const Inventory& inventory, const SplitRequest& request);

  u64 size() const { return size_; }
  /// Collective. The segments, with only the samples that are kept. A new corpus has zeros.
  std::vector<Segment> counts(const Job& job) const;
  /// Collective. Copies the arrays of one segment whole, but of its blend only the kept samples.
  void copy(const Job& job, u64 number, const SegmentSinks& sinks) const;

 private:
  /// A shard that was appended to moves the numbers of all later documents of its corpus.
  struct Shift {
    u64 from;  ///< The shift holds from this document on, as the parent numbers them.
    u64 by;
  };

  /// The number that a corpus's document has now.
  u64 renumbered(u64 corpus, u64 document) const;
  void copy_order(const Job& job, const SegmentTable& segment, ArraySink& sink) const;

  const SplitTable& split_;
  u64 corpora_;
  u64 size_;
  Range samples_;
  std::vector<std::vector<Shift>> shifts_;  ///< Each of the parent's corpora has a sorted list.
};

}  // namespace corpuscat
