#pragma once

#include <functional>

#include "base/errors.hpp"
#include "cluster/communicator.hpp"

namespace corpuscat {

/// Runs `work`, and turns what it throws into a message and an exit status. Bad data and bad usage
/// must have been thrown on every rank, and only one rank prints them. Anything else ends the job.
int report_failure(const Communicator& comm, const std::function<int()>& work);

}  // namespace corpuscat
