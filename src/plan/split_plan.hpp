#pragma once

#include <optional>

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

/// It settles the size of every array of the split.
struct SplitPlan {
  SplitRequest request;
  std::vector<Segment> segments;
};

}  // namespace corpuscat
