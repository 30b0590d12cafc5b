#pragma once

#include <functional>

#include "base/types.hpp"

namespace corpuscat {

/// Runs `task(0)` to `task(count - 1)` on up to `threads` threads, which take tasks in order.
/// For coarse tasks and for tasks that wait on I/O. Rethrows the first exception.
void parallel_for(u64 count, u64 threads, const std::function<void(u64)>& task);

}  // namespace corpuscat
