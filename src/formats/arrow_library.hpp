#pragma once

#include "formats/detail/arrow_schema.hpp"
#include "formats/formats.hpp"

namespace corpuscat {

/// The probes in `module/`, which use Apache Arrow's library. That is loaded on first use: it would
/// add tens of milliseconds to every command, and a cluster may not have it.
struct ArrowLibrary {
  // Both work as `FormatDescriptor::read` does, and only probe if the visitor is empty.
  Probed (*read_parquet)(const File&, const ProbeContext&, const DocumentVisitor&);
  /// This one is for an Arrow IPC file whose column `is_encoded`.
  Probed (*read_encoded)(const File&, const ArrowColumn&, const ProbeContext&,
                         const DocumentVisitor&);
  /// Gives the size of one column in each row group of a Parquet file, from its footer.
  std::vector<DecodedUnit> (*row_groups)(const File&, std::string_view column);
};

/// Loads the module. If that fails, it throws a DataError that names `file`.
const ArrowLibrary& arrow_library(const File& file);

}  // namespace corpuscat
