#pragma once

#include <functional>

#include "base/errors.hpp"
#include "cluster/communicator.hpp"

namespace corpuscat {

/// Runs `work`, and turns what it throws into a message and an exit status. What all ranks have
/// thrown is printed once. A rank that fails alone names itself and aborts the job: it joins no
/// collective, since the others are in a different one.
int report_failure(const Communicator& comm, const std::function<int()>& work);

}  // namespace corpuscat
