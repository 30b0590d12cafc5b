#pragma once

#include "index/hash_split.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

/// The documents of its corpora that a split may use: not those of other splits or of retired
/// shards, nor those that are excluded. Copies share their state. Corpora are numbered within the
/// split.
class SplitDocuments {
 public:
  /// Which document belongs to which split. The splits that a hash divides share one assignment.
  struct Assignment {
    u64 length_bits = 1;
    std::optional<HashSplit> counted;  ///< This is empty if one split has every document.
  };

  /// Collective. With `by_range`, a shard is split as Megatron does it. `shared` starts empty: the
  /// first split that a hash divides leaves its assignment there for the others.
  SplitDocuments(const Job& job, const Device& device, const Recipe& recipe,
                 const Inventory& inventory, const SplitRequest& request, bool by_range,
                 std::shared_ptr<const Assignment>& shared);

  /// How much each corpus has in this split.
  std::vector<Tally> sizes() const;
  /// Whether the split has every document of its corpora.
  bool has_all() const { return !assignment_->counted; }

  /// Collective, and only without `has_all`. Lists the documents corpus after corpus, spread over
  /// the ranks. An entry has a document's number above `length_bits()` bits of its length.
  DistributedArray<u64> entries() const {
    return assignment_->counted->pool(share_, assignment_->length_bits);
  }
  u64 length_bits() const { return assignment_->length_bits; }

  /// Collective. The same documents, by their numbers among all.
  DistributedBitmap members() const;

 private:
  Tally size_of(u64 number) const;

  const Job& job_;
  const Inventory& inventory_;
  Range corpora_;
  u64 share_ = 0;
  std::shared_ptr<const Assignment> assignment_;
};

}  // namespace corpuscat
