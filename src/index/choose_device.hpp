#pragma once

#include "cluster/job.hpp"
#include "device/cuda_card.hpp"
#include "device/device.hpp"

namespace corpuscat {

/// Collective. `choice` is "auto", "cpu" or "cuda". If the card of any rank fails to start, "auto"
/// gives every rank the CPU and notes why, and "cuda" throws DataError on every rank.
/// The environment variable CORPUSCAT_SIMD forces one of the CPU's instruction sets.
std::unique_ptr<Device> choose_device(const Job& job, const std::string& choice,
                                      const OpenCard& open_card = open_cuda_card);

}  // namespace corpuscat
