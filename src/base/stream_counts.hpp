#pragma once

#include <vector>

#include "base/types.hpp"

// A *segment* is a run of consecutive samples of a split, with one set of weights and one sequence
// length. A *stream* is what one corpus gives to one segment: its documents, epoch after epoch, cut
// into samples. The planner, the kernels and the reader all describe them with these types.
namespace corpuscat {

/// How the documents of a segment become samples.
struct SampleLayout {
  u64 seq_len = 0;  ///< Zero means that each document is a sample.
  bool is_best_fit = false;
  bool is_megatron_order = false;  ///< Megatron shuffles the epochs of a stream together.
};

/// The counts of one stream. They settle the size of its part of each of the segment's arrays, and
/// a catalog stores them under `streams/`.
///
/// A *position* is a place in the stream's sequence of documents. A *row* says where a sample
/// starts. The *shuffle* gives the row of each sample that the blend draws.
struct StreamCounts {
  u64 samples = 0;    ///< The blend draws this many.
  u64 documents = 0;  ///< One whole epoch has this many documents.
  u64 tokens = 0;     ///< One whole epoch has this many tokens.
  u64 positions = 0;
  u64 rows = 0;
  u64 shuffled = 0;
  u64 pieces = 0;      ///< This many positions name the tokens that they hold of their document.
  u64 next_epoch = 0;  ///< This many epochs had begun before the segment.
  /// What was unread of the last of those epochs, in tokens or, without packing, in documents.
  u64 carried = 0;
  /// Before any are trimmed away, that rest has this many positions, and a whole epoch has
  /// `epoch_positions`. Only a trimmed segment stores these two.
  u64 rest_positions = 0;
  u64 epoch_positions = 0;
};

/// What a segment stores besides its streams' counts. docs/format.md describes both forms.
struct SegmentStorage {
  bool is_trimmed = false;  ///< It has only the rows that it serves, and their documents.
  /// It is the first trimmed segment of a build, and so records what there was to read.
  bool has_start = false;
  std::vector<u64> unread_pieces{};  ///< That record has so many pieces of each copy.
  bool has_streams = false;          ///< That record also has each document's stream.
  /// With a selection, an epoch has at most this many copies of a document. Otherwise it is zero.
  u64 copies = 0;
};

/// The samples in one epoch, with a fraction. A `seq_len` of zero makes each document a sample.
inline double samples_per_epoch(u64 documents, u64 tokens, u64 seq_len) {
  return seq_len == 0 ? static_cast<double>(documents) : ratio(tokens, seq_len);
}

}  // namespace corpuscat
