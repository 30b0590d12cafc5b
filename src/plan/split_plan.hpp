#pragma once

#include <optional>

#include "index/blend.hpp"
#include "index/pack.hpp"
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

/// A split's blend, and what each of its corpora must supply. That settles the size of every array.
struct SplitPlan {
  SplitRequest request;
  std::vector<double> weights;  ///< as the blend takes them
  Blend blend;
  Streams streams;
};

/// One way to order samples.
class Ordering {
 public:
  virtual ~Ordering() = default;

  const std::vector<SplitPlan>& splits() const { return splits_; }

  /// Collective. Puts the documents' order, the rows and the shuffle of one split.
  virtual void write(u64 split, const PackSinks& sinks, ArraySink& shuffle) const = 0;

 protected:
  std::vector<SplitPlan> splits_;
};

}  // namespace corpuscat
