#pragma once

#include "device/device.hpp"
#include "lineage/parent.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

/// Collective. The splits in native order. Throws DataError for each corpus that cannot fill one
/// sample of a split. `parent` may be null, and all arguments must outlive the result.
std::vector<SplitPlan> plan_native(const Job& job, const Device& device, const Recipe& recipe,
                                   const Inventory& inventory, const Parent* parent);

}  // namespace corpuscat
