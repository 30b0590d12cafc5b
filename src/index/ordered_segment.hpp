#pragma once

#include "index/held_order.hpp"
#include "index/pack.hpp"
#include "index/row_set.hpp"

namespace corpuscat {

/// A segment whose documents are in order, and wait to be written. Each vector has an element for
/// every corpus of the split.
struct OrderedSegment {
  std::vector<StreamCounts> counts;
  std::vector<u64> epochs_begun;  ///< Its samples reach into this many whole epochs.
  std::unique_ptr<HeldOrder> order;
  Streams shuffles;  ///< What the kernels need to shuffle its samples.
  /// In a trimmed segment, the rows of these windows close up. Otherwise this is empty.
  std::vector<LastWindow> trimmed_windows;

  /// Puts this rank's share of every array but the blend's two.
  void write(const Job& job, const Device& device, const SegmentSinks& sinks) const;
};

}  // namespace corpuscat
