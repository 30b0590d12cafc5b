#pragma once

#include "pipeline/build.hpp"
#include "support/flags.hpp"

namespace corpuscat {

/// Collective. Writes a catalog that holds the file table alone. Returns the warnings that the job
/// had printed when `--strict` was checked.
Words write_scan_catalog(const Job& job, const Flags& flags, Recipe& recipe, const Lineage& lineage,
                         const Output& output);

}  // namespace corpuscat
