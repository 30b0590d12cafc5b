#pragma once

#include "cluster/distributed_array.hpp"
#include "cluster/job.hpp"

namespace corpuscat {

/// Collective. For each of `places`, in ascending order, the sum of the lengths before it.
std::vector<u64> tokens_before(const Job& job, const DistributedArray<u32>& lengths,
                               const std::vector<u64>& places);

}  // namespace corpuscat
