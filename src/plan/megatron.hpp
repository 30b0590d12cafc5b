#pragma once

#include "index/megatron_order.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

/// Makes each shard a corpus, as Megatron knows only prefixes. A corpus's weight is shared among
/// its shards by their tokens. Throws DataError for a shard of another format.
void make_shards_corpora(Inventory& inventory, Journal& journal);

/// Megatron's bounds of the three shares, as fractions of a prefix's sequences.
std::array<double, 4> split_bounds(const Recipe& recipe);

/// Which of a prefix's `count` sequences those bounds give to a request.
Range sequences_of(u64 count, const SplitRequest& request, const std::array<double, 4>& bounds);

/// It must outlive the writing of its splits.
class MegatronOrdering {
 public:
  /// What Megatron's builder would ask of one split's datasets.
  struct Orders {
    bool is_blended = false;
    std::optional<u64> blend_size;  ///< none if the blend runs until all is spent
    std::vector<std::optional<u64>> requested;
    std::vector<u64> targets;  ///< before the surplus; only with weights
    std::vector<MegatronSource> sources;
  };

  /// Collective. Each corpus has one shard. Throws DataError where Megatron would fail.
  MegatronOrdering(const Job& job, const Device& device, const Recipe& recipe,
                   const Inventory& inventory);

  const Orders& orders(u64 split) const { return orders_[split]; }
  std::vector<SplitPlan> take_splits() { return std::move(splits_); }

 private:
  std::vector<double> given_weights(const SplitRequest& request) const;
  Orders ask(const SplitRequest& request, const std::vector<Range>& sequences,
             const std::vector<u64>& tokens) const;
  SplitPlan plan(const SplitRequest& request, const Orders& orders) const;
  void check_supply(const SplitPlan& plan, const Orders& orders) const;

  const Job& job_;
  const Device& device_;
  const Recipe& recipe_;
  const Inventory& inventory_;
  std::vector<Orders> orders_;
  std::vector<SplitPlan> splits_;
};

}  // namespace corpuscat
