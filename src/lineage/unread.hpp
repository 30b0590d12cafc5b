#pragma once

#include "index/corpus_pool.hpp"
#include "index/epoch_progress.hpp"
#include "lineage/parent.hpp"

namespace corpuscat {

/// Works out what is unread at the cut. `inherit` must have fitted the inventory to the parent. All
/// members are thread-safe.
class UnreadAtCut {
 public:
  /// `last` is the last kept segment. All arguments must outlive this object.
  UnreadAtCut(const Parent& parent, const Inventory& inventory, const Segment& last);

  /// The progress of a corpus of train. A new shard is all unread, and so are appended documents. A
  /// shard that has moved to this corpus brings its unread part along.
  EpochProgress progress(u64 number, const CorpusPool& pool, Memory& memory) const;

 private:
  /// The corpus and the row that a shard had at the cut.
  struct Place {
    u64 corpus;
    u64 row;
  };

  /// The progress of a corpus at the cut, with documents numbered as the parent has them.
  EpochProgress parent_progress(u64 number, Memory& memory) const;
  u64 documents_at_cut(u64 row) const;

  const Parent& parent_;
  const Inventory& inventory_;
  const Segment& last_;
  std::vector<std::optional<Place>> origins_;  ///< Each shard of train has one, unless it is new.
};

}  // namespace corpuscat
