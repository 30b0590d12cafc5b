#pragma once

#include "cluster/job.hpp"
#include "index/device.hpp"

namespace corpuscat {

/// Collective. `choice` is "auto", "cpu" or "cuda". "auto" takes the GPUs if every rank has one.
/// The environment variable CORPUSCAT_SIMD forces one of the CPU's instruction sets.
std::unique_ptr<Device> choose_device(const Job& job, const std::string& choice);

}  // namespace corpuscat
