#pragma once

#include <functional>

#include "base/types.hpp"

namespace corpuscat {

/// How many threads a loop may use. A plain number converts to a fixed count.
struct Threads {
  u64 cores;  ///< This many threads start at once.
  /// More threads start, up to this many, while tasks wait on storage and the cores idle.
  u64 limit;

  // NOLINTNEXTLINE(google-explicit-constructor)
  Threads(u64 fixed) : cores(fixed), limit(fixed) {}
  Threads(u64 cores, u64 limit) : cores(cores), limit(limit) {}
};

/// Runs `task(0)` to `task(count - 1)` on threads that take the tasks in order, so each task should
/// be coarse. Rethrows the first exception.
void parallel_for(u64 count, Threads threads, const std::function<void(u64)>& task);

}  // namespace corpuscat
