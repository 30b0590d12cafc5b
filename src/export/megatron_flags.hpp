#pragma once

#include "base/journal.hpp"
#include "export/megatron_run.hpp"

namespace corpuscat {

/// Writes the files that Megatron's flags name, and the settings that `check_cache` reads.
/// Returns the flags, quoted for a shell.
std::string write_megatron_flags(const MegatronRun& run, const std::string& folder,
                                 const Journal& journal);

}  // namespace corpuscat
