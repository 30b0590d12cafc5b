#pragma once

#include "index/hash_split.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

class NativeOrdering final : public Ordering {
 public:
  /// Collective. Throws DataError for each corpus that cannot fill one sample of a split.
  NativeOrdering(const Job& job, const Device& device, const Recipe& recipe,
                 const Inventory& inventory);

  void write(u64 split, const PackSinks& sinks, ArraySink& shuffle) const override;

 private:
  void deal_documents();
  bool is_dealt(const SplitRequest& request) const { return request.share && dealt_; }
  std::vector<Stream> supplies(const SplitRequest& request) const;
  std::vector<double> weigh(const SplitRequest& request, std::vector<Fault>& faults) const;
  SplitPlan plan(const SplitRequest& request, std::vector<double> weights) const;

  const Job& job_;
  const Device& device_;
  const Recipe& recipe_;
  const Inventory& inventory_;
  std::optional<HashSplit> dealt_;
  u64 length_bits_ = 1;
};

}  // namespace corpuscat
