#pragma once

#include "cluster/distributed_array.hpp"
#include "cluster/job.hpp"

namespace corpuscat {

/// Collective. Returns the sum of the lengths before each of `places`, which must be sorted.
std::vector<u64> tokens_before(const Job& job, const DistributedArray<u32>& lengths,
                               const std::vector<u64>& places);

}  // namespace corpuscat
