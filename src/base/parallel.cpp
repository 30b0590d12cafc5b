#include "base/parallel.hpp"

#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace corpuscat {

void parallel_for(u64 count, u64 threads, const std::function<void(u64)>& task) {
  std::atomic<u64> next = 0;
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&] {
    try {
      for (u64 i = next++; i < count; i = next++) task(i);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      for (u64 i = 1; i < least(threads, count) && next < count; ++i) helpers.emplace_back(work);
    } catch (const std::system_error&) {
      // The process may start no more threads. Those that it has will do.
    }
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace corpuscat
