#pragma once

#include "base/array_sink.hpp"
#include "cluster/job.hpp"
#include "index/pool.hpp"

namespace corpuscat {

/// The streams of one split, laid end to end.
struct Streams {
  std::vector<Stream> list{1};  ///< ends in a sentinel that holds the totals
  u64 seq_len = 0;
  u64 extra = 1;
  u64 block = 0;  ///< of the shuffle

  /// Appends a stream, and sets its `first_` members.
  void add(const Stream& stream);
  u64 size() const { return list.size() - 1; }
  const Stream& totals() const { return list.back(); }
};

/// The stream from which native order can draw `samples` samples, with only the windows that they
/// need. `corpus` has the key, documents, tokens and pool_start. A `seq_len` of zero makes each
/// document a sample, which needs no rows.
Stream native_stream(Stream corpus, u64 seq_len, u64 samples, u64 block = 0);

/// With a fraction.
inline double samples_per_epoch(u64 documents, u64 tokens, u64 seq_len) {
  return seq_len == 0 ? static_cast<double>(documents)
                      : static_cast<double>(tokens) / static_cast<double>(seq_len);
}

/// Where a split's arrays go.
struct PackSinks {
  ArraySink& documents;
  ArraySink& row_positions;
  ArraySink& row_offsets;
};

/// Collective. Orders the documents of each stream and cuts them into samples. Each rank takes an
/// even share of the positions, whichever streams they belong to. `given` has that share of an
/// order made beforehand; without it, the order is native.
void pack(const Job& job, const Device& device, const Streams& streams, Pool& pool,
          const DistributedArray<u32>* given, const PackSinks& sinks);

/// Puts this rank's share of the native window shuffle.
void shuffle_windows(const Job& job, const Device& device, const Streams& streams, ArraySink& sink);

}  // namespace corpuscat
