#pragma once

#include "cluster/job.hpp"
#include "index/segment_sinks.hpp"
#include "lineage/renumbering.hpp"

namespace corpuscat {

/// The segments that a split keeps from the parent: of train, those before the cut, and of any
/// other split, all.
class KeptSegments {
 public:
  /// The request's corpora must begin with the parent's, and each with the shards that it had.
  /// `parent` and `inventory` must outlive this object.
  KeptSegments(const Parent& parent, const Inventory& inventory, const SplitRequest& request);

  u64 size() const { return size_; }
  const Renumbering& renumbering() const { return renumbering_; }
  /// Collective. The segments, with only the samples that are kept. A new corpus has zeros.
  std::vector<Segment> counts(const Job& job) const;
  /// Collective. Copies the arrays of one segment whole, but of its blend only the kept samples.
  void copy(const Job& job, u64 number, const SegmentSinks& sinks) const;

 private:
  void copy_order(const Job& job, const SegmentTable& segment, ArraySink& sink) const;

  const SplitTable& split_;
  u64 corpora_;
  u64 size_;
  Range samples_;
  Renumbering renumbering_;
};

}  // namespace corpuscat
