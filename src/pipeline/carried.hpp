#pragma once

#include "lineage/parent.hpp"
#include "plan/members.hpp"

namespace corpuscat {

/// Collective. The segments of a split whose corpora go on from one to the next, or that is packed
/// by best fit. Each corpus is ordered on the CPU of one rank. `parent` may be null.
SplitPlan plan_carried(const Job& job, const Device& device, const Recipe& recipe,
                       const Inventory& inventory, const SplitRequest& request,
                       const Members& members, const std::vector<Phase>& phases,
                       const Parent* parent);

}  // namespace corpuscat
