#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/types.hpp"

// Bounds on errors, with which the CPU's blends prove their short cuts.
namespace corpuscat::detail {

inline constexpr double kFarBelow = -1e30;

/// Rounding moves an error by less than this, at every step before `end`.
inline double slack_before(u64 end, const std::vector<double>& weights) {
  return (std::ranges::max(weights) * static_cast<double>(end) + 64) * 0x1p-47;
}

/// A line that the errors of the sources that a level left behind stay under.
struct Ceiling {
  double from = 0;
  double height = kFarBelow;
  double slope = 0;

  double at(double step) const { return height + slope * (step - from); }
};

/// Finds, again and again, a threshold on errors that nearly fills a level and never overfills it.
class Threshold {
 public:
  /// Errors spread over about 1, so the `classes` of the whole blend tell how close they lie.
  Threshold(u64 capacity, u64 classes)
      : capacity_(capacity), spacing_(0.7 / static_cast<double>(classes)) {}

  /// `count(threshold)` says how many pass. Its last call is with the result.
  template <class Count>
  [[gnu::always_inline]] double find(const Count& count) {
    double too_low = -INFINITY;
    double fits = INFINITY;
    double spacing = spacing_;
    for (int attempt = 0; attempt < 24; ++attempt, spacing *= 1.6) {
      const double tried = next_;
      const u64 passed = count(tried);
      next_ += (static_cast<double>(passed) - 0.84 * static_cast<double>(capacity_)) * spacing;
      if (passed <= capacity_ && passed * 8 >= capacity_ * 5) return tried;
      (passed > capacity_ ? too_low : fits) = tried;
      if (next_ <= too_low || next_ >= fits) next_ = (too_low + fits) / 2;
    }
    next_ = 0.5;
    fits = std::min(fits, -kFarBelow);
    count(fits);
    return fits;
  }

 private:
  u64 capacity_;
  double spacing_;
  double next_ = 0.5;
};

}  // namespace corpuscat::detail
