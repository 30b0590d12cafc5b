#pragma once

#include <vector>

#include "base/array_sink.hpp"

namespace corpuscat {

/// Where the order of the documents and the starts of the rows go.
struct PackSinks {
  ArraySink& documents;
  ArraySink& row_positions;
  ArraySink& row_offsets;
};

/// Where the arrays of a segment go. All segments of a split share the first two.
struct SegmentSinks {
  ArraySink& corpus_index;
  ArraySink& corpus_sample;
  u64 first_sample;         ///< The segment starts at this place of those two arrays.
  std::vector<u64> before;  ///< The samples that each corpus gave to the earlier segments.
  PackSinks packing;
  ArraySink& shuffle;
  /// These two are null unless a stream has pieces, or its corpus had begun an epoch before.
  ArraySink* piece_starts = nullptr;
  ArraySink* piece_lengths = nullptr;
};

}  // namespace corpuscat
