// Parquet. A document is a row. Apache Arrow's library reads the file, in module/parquet.cpp.
#include "base/text.hpp"
#include "formats/arrow_library.hpp"

namespace corpuscat {
namespace {

Role parquet_role(std::string_view name) {
  return name.ends_with(".parquet") ? Role::kShard : Role::kStray;
}

Probed read_parquet(const ShardFiles& files, const ProbeContext& context,
                    const DocumentVisitor& visit) {
  return arrow_library(files.data).read_parquet(files.data, context, visit);
}

std::vector<DecodedUnit> parquet_row_groups(const ShardFiles& files, std::string_view column) {
  return arrow_library(files.data).row_groups(files.data, column);
}

void read_parquet_records(const ShardFiles& files, Range part, RecordSink& sink) {
  arrow_library(files.data).read_parquet_records(files.data, part, sink);
}

std::vector<RecordPart> cut_parquet_records(const ShardFiles& files, u64 part_bytes) {
  if (files.data.status().size <= part_bytes) return {{.bytes = files.data.status().size}};
  return arrow_library(files.data).cut_parquet_records(files.data, part_bytes);
}

std::optional<LeftOutReason> reason_to_leave_out_parquet(
    std::string_view name, const std::function<bool(std::string_view)>& takes_sibling) {
  if (name.starts_with('_'))
    return LeftOutReason{"Spark and Arrow skip a name that begins with '_'", true};
  // img2dataset writes a table of metadata beside each tar file.
  if (takes_sibling(cat(name.substr(0, name.rfind('.')), ".tar")))
    return LeftOutReason{"it describes the tar file of the same name"};
  return std::nullopt;
}

std::unique_ptr<AttributeTable> open_parquet_attributes(ShardFiles files,
                                                        const ShardOptions& /*options*/) {
  const ArrowLibrary& library = arrow_library(files.data);
  return library.open_parquet_table(std::move(files.data));
}

}  // namespace

extern const FormatDescriptor kParquetFormat = {
    .role_of = parquet_role,
    .probe = probe_by_reading<read_parquet>,
    .read = read_parquet,
    .reason_to_leave_out = reason_to_leave_out_parquet,
    .decoded_units = parquet_row_groups,
    .read_records = read_parquet_records,
    .cut_records = cut_parquet_records,
    .open_attributes = open_parquet_attributes,
    .is_sampled_whole = [](const ShardFacts& facts) { return is_tokens(facts.token_type); },
};

}  // namespace corpuscat
