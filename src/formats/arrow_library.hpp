#pragma once

#include "formats/detail/arrow_schema.hpp"
#include "formats/formats.hpp"

namespace corpuscat {

/// The probes in `module/`, which use Apache Arrow's library. That is loaded on first use: it would
/// add tens of milliseconds to every command, and a cluster may not have it.
struct ArrowLibrary {
  FileProbe probe_parquet;
  /// For an Arrow IPC file whose column `is_encoded`.
  Probed (*probe_encoded)(const File&, const ArrowColumn&, const ProbeContext&);
};

/// Throws DataError, which names the file that needs it, if it cannot be loaded.
const ArrowLibrary& arrow_library(const File& file);

}  // namespace corpuscat
