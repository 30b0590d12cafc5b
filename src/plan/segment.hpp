#pragma once

#include <functional>
#include <memory>

#include "index/blend.hpp"
#include "index/pack.hpp"

namespace corpuscat {

/// What one corpus supplies to a segment, which settles its part of each array.
struct Supply {
  u64 samples = 0;
  u64 documents = 0;  ///< in one epoch
  u64 tokens = 0;     ///< likewise
  u64 positions = 0;
  u64 rows = 0;
  u64 shuffled = 0;
  u64 pieces = 0;
  u64 epochs = 0;   ///< as in `Served::Facts`
  u64 carried = 0;  ///< likewise
};

/// Where a segment's arrays go.
struct SegmentSinks {
  ArraySink& corpus_index;
  ArraySink& corpus_sample;
  u64 first_sample;         ///< in those two
  std::vector<u64> before;  ///< the samples that each corpus had supplied
  PackSinks packing;
  ArraySink& shuffle;
  ArraySink* piece_starts = nullptr;  ///< null unless a corpus had begun an epoch, or has pieces
  ArraySink* piece_lengths = nullptr;
};

/// Consecutive samples of a split, with one set of weights and one sequence length.
struct Segment {
  std::string name;
  u64 seq_len = 0;
  bool is_best_fit = false;
  bool mingles = false;         ///< it is in Megatron order, though the catalog is not
  std::vector<double> weights;  ///< as the blend takes them
  std::vector<Supply> supplies;
  /// Collective.
  std::function<void(const SegmentSinks&)> write;

  u64 samples() const;
};

/// A segment whose streams the kernels order. `order` is collective, and puts all but the blend.
Segment streamed_segment(const Job& job, std::vector<double> weights, Blend blend,
                         const Streams& streams,
                         std::function<void(const Streams&, const SegmentSinks&)> order);

}  // namespace corpuscat
