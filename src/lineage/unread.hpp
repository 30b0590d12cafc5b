#pragma once

#include "lineage/parent.hpp"

namespace corpuscat {

/// Works out what is unread at the cut, in an inventory that has inherited. Thread-safe.
class UnreadAtCut {
 public:
  /// `last` is the last kept segment.
  UnreadAtCut(const Parent& parent, const Inventory& inventory, const Segment& last);

  /// A new shard is all unread, and so are appended documents. A shard that has moved to this
  /// corpus brings its unread part along.
  Ledger ledger(u64 number, const CorpusPool& pool, Memory& memory) const;

 private:
  /// The corpus and the row that a shard had at the cut.
  struct Place {
    u64 corpus;
    u64 row;
  };

  u64 documents_at_cut(u64 row) const;

  const Parent& parent_;
  const Inventory& inventory_;
  const Segment& last_;
  std::vector<std::optional<Place>> origins_;  ///< for each row of train
};

}  // namespace corpuscat
