#pragma once

#include "formats/attribute_table.hpp"
#include "formats/detail/arrow_schema.hpp"
#include "formats/formats.hpp"
#include "formats/record_sink.hpp"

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

  // These two work as the members of `FormatDescriptor` do.
  void (*read_parquet_records)(const File&, Range part, RecordSink&);
  std::vector<RecordPart> (*cut_parquet_records)(const File&, u64 part_bytes);
  /// Reads the column of Arrow IPC that the options name, which may be encoded or nested.
  void (*read_encoded_records)(const File&, const ShardOptions&, RecordSink&);
  /// Opens the kept columns of Arrow IPC.
  std::unique_ptr<KeptRows> (*open_kept_rows)(const File&, const RecordOptions&);

  // These two give a file's columns as attributes.
  std::unique_ptr<AttributeTable> (*open_parquet_table)(File);
  std::unique_ptr<AttributeTable> (*open_ipc_table)(File);
};

/// Loads the module. If that fails, it throws a DataError that names `file`.
const ArrowLibrary& arrow_library(const File& file);

}  // namespace corpuscat
