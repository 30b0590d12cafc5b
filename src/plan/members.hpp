#pragma once

#include "index/corpus_run.hpp"
#include "index/hash_split.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

/// The documents of its corpora that a split may use: not those of other splits or of retired
/// shards, nor those that are excluded.
class Members {
 public:
  /// Splits that are dealt by hash share one of these.
  struct Deal {
    Vector<DocumentRun> runs;
    SplitRule rule;
    bool is_by_content = false;  ///< `Inventory::splits` decides, and not the rule
    u64 length_bits = 1;
    std::optional<HashSplit> dealt;  ///< none if the runs are all documents, and all go one way
  };

  /// Collective. With `by_range`, a shard is split as Megatron does it. `last` is the deal of the
  /// split before, and is updated.
  Members(const Job& job, const Device& device, const Recipe& recipe, const Inventory& inventory,
          const SplitRequest& request, bool by_range, std::shared_ptr<const Deal>& last);

  /// Corpora are numbered within the split.
  Tally tally(u64 number) const;
  /// Without keys or sizes, and as `pack` takes them.
  std::vector<Stream> streams() const;
  /// Collective.
  void pack(const Streams& streams, const PackSinks& sinks) const;
  /// `lengths` and `splits` are the corpus's parts of the inventory's arrays of those names.
  CorpusPool pool(u64 number, std::span<const u32> lengths, std::span<const u8> splits) const;

 private:
  const Job& job_;
  const Device& device_;
  const Inventory& inventory_;
  Range corpora_;
  u64 share_ = 0;
  std::shared_ptr<const Deal> deal_;
};

}  // namespace corpuscat
