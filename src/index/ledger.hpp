#pragma once

#include "base/memory.hpp"
#include "index/part.hpp"

namespace corpuscat {

/// Where a corpus stands between two segments.
struct Ledger {
  explicit Ledger(Memory& memory) : unread(&memory) {}

  /// The epochs that have begun. If there is none, all is unread, and `unread` is empty.
  u64 epochs = 0;
  Vector<Part> unread;  ///< of the current epoch, in order
};

/// What one corpus supplied to one segment, from memory or from a catalog.
class Served {
 public:
  struct Facts {
    u64 seq_len = 0;  ///< zero if each document is a sample
    bool is_best_fit = false;
    bool mingles = false;  ///< its epochs are shuffled together, as Megatron's are
    u64 samples = 0;
    u64 documents = 0;  ///< in a whole epoch
    u64 tokens = 0;     ///< likewise
    u64 positions = 0;
    u64 rows = 0;
    u64 epochs = 0;   ///< that had begun before
    u64 carried = 0;  ///< what was left of the last of those: tokens or, if not packed, documents
  };

  virtual ~Served() = default;

  virtual Part part(u64 position) const = 0;
  virtual u64 row_position(u64 row) const = 0;
  virtual u64 row_of(u64 sample) const = 0;

  Facts facts;
};

/// The ledger after those samples. It has the tokens of the current epoch that none of them held,
/// not counting a sample's extra token. Where epochs mingle, it has those that the fewest held.
Ledger ledger_after(const Served& served, Memory& memory);

}  // namespace corpuscat
