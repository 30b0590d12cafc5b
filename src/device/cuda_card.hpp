#pragma once

#include "device/card.hpp"

namespace corpuscat {

/// The `OpenCard` of the CUDA runtime. A node's ranks take the visible cards in turn.
std::unique_ptr<Card> open_cuda_card(u64 local_rank);

/// The CUDA runtime's version, such as "13.0", or "none" in a build without it.
std::string cuda_version();

}  // namespace corpuscat
