#pragma once

#include "index/device.hpp"

namespace corpuscat {

/// Why this process can use no card, or nothing if it can.
std::string cuda_problem();

/// The CUDA runtime's version, such as "13.0", or "none" in a build without it.
std::string cuda_version();

/// Collective. Gives each rank the card of its node-local rank. `host` takes what the card cannot.
std::unique_ptr<Device> open_cuda_device(const Communicator& comm, std::unique_ptr<Device> host);

}  // namespace corpuscat
