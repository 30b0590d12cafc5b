#pragma once

#include <nlohmann/json_fwd.hpp>

#include "plan/megatron.hpp"

namespace corpuscat {

/// What Megatron's cache is named after, and the flags that lead to it: `location/megatron`.
nlohmann::ordered_json megatron_facts(const Recipe& recipe, const Inventory& inventory,
                                      const std::vector<SplitPlan>& splits,
                                      const MegatronOrdering& ordering);

}  // namespace corpuscat
