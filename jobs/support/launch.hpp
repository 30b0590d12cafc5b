#pragma once

#include <functional>

#include "pipeline/build.hpp"
#include "support/flags.hpp"

namespace corpuscat {

/// Runs a command that writes a catalog, as one rank of a job. It adds the flags for the output
/// and the machine, and ends with a summary. Returns the exit status.
int launch(Flags& flags, const Words& words,
           const std::function<void(const Job&, const Output&)>& work);

}  // namespace corpuscat
