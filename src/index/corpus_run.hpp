#pragma once

#include <span>

#include "index/ledger.hpp"
#include "index/pack.hpp"

namespace corpuscat {

/// The documents of one corpus that a split may use.
struct CorpusPool {
  std::span<const u32> lengths;  ///< of all its documents
  Vector<u64> members;           ///< in order
  u64 tokens = 0;                ///< of the members
};

struct RunRules {
  u64 key = 0;
  u64 segment = 0;
  u64 seq_len = 0;
  u64 block = 0;
  bool is_best_fit = false;
};

/// What one corpus supplies to one segment, worked out on one rank: first what its ledger has left
/// of an epoch, then whole epochs. Packed by concatenation from a fresh ledger, it is what `pack`
/// gives.
class CorpusRun final : public Served {
 public:
  /// `pool` must last until it is only written.
  CorpusRun(Memory& memory, u64 threads, const CorpusPool& pool, Ledger ledger,
            const RunRules& rules);

  /// The samples until the current epoch ends.
  u64 rest_of_epoch();
  /// The samples in a whole epoch, with a fraction.
  double per_epoch();

  /// Orders what `samples` samples need, and completes `facts`. Call it once.
  void supply(u64 samples);
  /// How many of the first positions are cut to pieces.
  u64 pieces() const { return piece_starts_.size(); }

  Part part(u64 position) const override;
  u64 row_position(u64 row) const override { return row_positions_[row]; }
  u64 row_of(u64 sample) const override { return shuffle_[sample]; }

  /// The `first_` members of `place` say where in the arrays.
  void write(const Stream& place, const PackSinks& sinks, ArraySink& shuffle) const;
  void write_pieces(u64 first, ArraySink& starts, ArraySink& lengths) const;

 private:
  /// Span 0 is the ledger's rest, if an epoch has begun. All others are whole epochs.
  bool is_rest(u64 span) const { return span == 0 && facts.epochs > 0; }
  u64 epoch_of(u64 span) const { return facts.epochs + span - (facts.epochs > 0 ? 1 : 0); }
  std::vector<Part> parts_of(u64 span, Range places) const;
  void add_span();
  u64 rows_in(u64 span);
  void cut_rows(u64 rows);
  void shuffle_concatenated(u64 samples);
  void shuffle_bins(u64 samples);

  u64 threads_;
  const CorpusPool& pool_;
  Vector<Part> rest_;
  RunRules rules_;
  std::vector<u64> span_rows_{0};  ///< the first row of each span so far; only with best-fit
  Vector<u64> order_, row_positions_, shuffle_;
  Vector<u32> piece_starts_, piece_lengths_, row_offsets_;
};

}  // namespace corpuscat
