#pragma once

#include <span>
#include <vector>

#include "index/part.hpp"

namespace corpuscat {

struct Bins {
  std::vector<Part> parts;  ///< The parts of the first bin, then those of the second, and so on.
  std::vector<u64> starts;  ///< Where each bin starts in `parts`.
};

/// Best-fit decreasing (Ding et al. 2024, "Fewer Truncations Improve Language Modeling"). Only a
/// part that is longer than `capacity` is cut. The bins are then permuted by `key`.
Bins pack_best_fit(std::span<const Part> parts, u32 capacity, u64 key);

}  // namespace corpuscat
