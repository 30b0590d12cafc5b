#pragma once

#include "base/types.hpp"

namespace corpuscat {

/// The cores that this process should use when `local_ranks` processes share the node.
u64 default_threads(u64 local_ranks);

/// The node's RAM, or the limit of this process's control group if that is lower.
u64 available_memory();

}  // namespace corpuscat
