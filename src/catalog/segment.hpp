#pragma once

#include <string>
#include <vector>

#include "base/stream_counts.hpp"

namespace corpuscat {

/// A segment without its order: all that `info` prints of it, and the size of each of its arrays.
/// Both vectors have an element for each corpus of the split.
struct Segment : SampleLayout {
  std::string name;
  std::vector<double> weights;  ///< These are normalised, as the blend takes them.
  std::vector<StreamCounts> streams;
  SegmentStorage storage{};

  u64 samples() const {
    u64 total = 0;
    for (const StreamCounts& stream : streams) total += stream.samples;
    return total;
  }
};

}  // namespace corpuscat
