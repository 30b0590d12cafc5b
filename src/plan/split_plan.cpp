#include "plan/split_plan.hpp"

namespace corpuscat {

SplitRule split_rule(const Recipe& recipe) {
  const auto shares = recipe.split.value_or(std::array<double, 3>{1, 0, 0});
  const auto bound = [sum = shares[0] + shares[1] + shares[2]](double share) {
    return static_cast<u64>(share / sum * static_cast<double>(SplitRule::kScale));
  };
  return {bound(shares[0]), bound(shares[0] + shares[1])};
}

std::vector<SplitRequest> requested_splits(const Recipe& recipe, const Inventory& inventory) {
  std::vector<SplitRequest> requests;
  for (u64 m = 0; m < recipe.mixtures.size(); ++m) {
    const Mixture& mixture = recipe.mixtures[m];
    const Range corpora = inventory.corpora_of(m);
    std::span<const Group> groups;
    if (inventory.selection && inventory.selection->streams)
      groups = inventory.selection->groups[m];
    if (!mixture.split.empty()) {
      requests.push_back({mixture.split, corpora, std::nullopt, mixture.samples, groups});
      continue;
    }
    const auto shares = recipe.split.value_or(std::array<double, 3>{1, 0, 0});
    for (u64 s = 0; s < 3; ++s) {
      if (shares.at(s) > 0)
        requests.push_back({kSplitNames.at(s), corpora, s, recipe.samples.at(s), groups});
    }
  }
  std::ranges::stable_sort(requests, {}, [](const SplitRequest& request) {
    return std::ranges::find(kSplitNames, request.name) - kSplitNames.begin();
  });
  return requests;
}

}  // namespace corpuscat
