#include <algorithm>
#include <array>
#include <numeric>

#include "index/blend.hpp"

namespace corpuscat {
namespace {

// NumPy adds in this order: halves down to 128 values, then eight running sums.
double pairwise_sum(std::span<const double> values) {
  if (values.size() > 128) {
    const size_t half = values.size() / 2 / 8 * 8;
    return pairwise_sum(values.first(half)) + pairwise_sum(values.subspan(half));
  }
  std::array<double, 8> lane{};
  const size_t whole = values.size() / 8 * 8;
  for (size_t i = 0; i < whole; ++i) lane[i % 8] += values[i];
  double sum =
      ((lane[0] + lane[1]) + (lane[2] + lane[3])) + ((lane[4] + lane[5]) + (lane[6] + lane[7]));
  for (const double value : values.subspan(whole)) sum += value;
  return sum;
}

}  // namespace

std::vector<double> normalize(std::vector<double> weights) {
  const double sum = pairwise_sum(weights);
  for (double& weight : weights) weight /= sum;
  return weights;
}

BlendSources::BlendSources(const std::vector<double>& all_weights) {
  for (u32 id = 0; id < all_weights.size(); ++id) {
    if (all_weights[id] <= 0) continue;
    ids.push_back(id);
    weights.push_back(all_weights[id]);
  }
  by_class.resize(ids.size());
  std::iota(by_class.begin(), by_class.end(), 0);
  std::ranges::stable_sort(by_class, {}, [&](u32 source) { return weights[source]; });
  for (u32 i = 0; i < by_class.size(); ++i) {
    if (i == 0 || weights[by_class[i]] != weights[by_class[i - 1]]) class_starts.push_back(i);
  }
  class_starts.push_back(static_cast<u32>(by_class.size()));
}

}  // namespace corpuscat
