#pragma once

#include <optional>

#include "index/keys.hpp"
#include "plan/segment.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// A split that the recipe asks for.
struct SplitRequest {
  std::string name;
  Range corpora;
  /// Which of the three shares of its corpora it takes. Without one, it takes them whole.
  std::optional<u64> share;
  std::optional<u64> samples;
};

std::vector<SplitRequest> requested_splits(const Recipe& recipe, const Inventory& inventory);

/// The bounds that deal documents by the recipe's `split`.
SplitRule split_rule(const Recipe& recipe);

/// What a new shard's split is drawn from: its fingerprint or, where shards are cut into ranges as
/// Megatron does it, its number of documents. A continued run keeps it when the shard grows.
constexpr u64 default_split_key(u64 fingerprint, u64 documents, bool by_range) {
  return by_range ? documents : fingerprint;
}

/// It settles the size of every array of the split.
struct SplitPlan {
  SplitRequest request;
  std::vector<Segment> segments;
  std::vector<u64> phase_starts{};  ///< of train, where phases and segments may differ
};

}  // namespace corpuscat
