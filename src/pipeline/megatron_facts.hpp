#pragma once

#include <nlohmann/json_fwd.hpp>

#include "plan/megatron.hpp"

namespace corpuscat {

/// The content of `location/megatron`: what Megatron names its cache after, and the flags that lead
/// to it.
nlohmann::ordered_json megatron_facts(const Recipe& recipe, const Inventory& inventory,
                                      const std::vector<MegatronPlan>& plans);

}  // namespace corpuscat
