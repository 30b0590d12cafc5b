#pragma once

#include "base/journal.hpp"
#include "base/memory.hpp"
#include "cluster/communicator.hpp"

namespace corpuscat {

/// What one rank has to work with. None of it may change a byte of the result.
struct Job {
  const Communicator& comm;
  Memory& memory;
  Journal& journal;
  u64 threads = 1;     ///< for computing
  u64 io_threads = 1;  ///< for calls that wait on the file system
};

}  // namespace corpuscat
