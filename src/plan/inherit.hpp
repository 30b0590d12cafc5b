#pragma once

#include "plan/parent.hpp"

namespace corpuscat {

/// Rewrites the tables of a fresh scan so that the parent's samples stay valid. Its training
/// corpora come first, and in each its shards, in their old order. Those that the scan did not find
/// as they were are retired. Its excluded documents stay excluded.
void inherit_shards(const Parent& parent, Inventory& inventory);

/// Works out what is unread, in an inventory that has inherited. Thread-safe.
class Inheritance {
 public:
  /// `last` is the last kept segment.
  Inheritance(const Parent& parent, const Inventory& inventory, const Segment& last);

  /// A new shard is all unread. One that has moved to this corpus brings its unread part along.
  Ledger ledger(u64 number, const CorpusPool& pool, Memory& memory) const;

 private:
  const Parent& parent_;
  const Inventory& inventory_;
  const Segment& last_;
  /// For each row of train, the corpus and row that it had at the cut, if any.
  std::vector<std::optional<std::pair<u64, u64>>> origins_;
};

}  // namespace corpuscat
