#pragma once

#include <memory>
#include <string>

#include "cluster/communicator.hpp"

namespace corpuscat {

/// The job that this process belongs to. The object owns MPI's start and end. A process that no
/// launcher started, or the only task of one, is a job of its own and starts no MPI.
/// Throws UsageError if MPI did not join all of the launcher's tasks.
/// Messages are cut at `message_bytes`, as MPI counts in `int`.
std::unique_ptr<Communicator> join_job(u64 message_bytes = u64{1} << 30);

std::string mpi_version();

}  // namespace corpuscat
