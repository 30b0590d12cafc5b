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

std::optional<LeftOutReason> reason_to_leave_out_parquet(
    std::string_view name, const std::function<bool(std::string_view)>& takes_sibling) {
  if (name.starts_with('_'))
    return LeftOutReason{"Spark and Arrow skip a name that begins with '_'", true};
  // img2dataset writes a table of metadata beside each tar file.
  if (takes_sibling(cat(name.substr(0, name.rfind('.')), ".tar")))
    return LeftOutReason{"it describes the tar file of the same name"};
  return std::nullopt;
}

}  // namespace

extern const FormatDescriptor kParquetFormat = {
    .role_of = parquet_role,
    .probe = probe_by_reading<read_parquet>,
    .read = read_parquet,
    .reason_to_leave_out = reason_to_leave_out_parquet,
    .decoded_units = parquet_row_groups,
    .is_sampled_whole = [](const ShardFacts& facts) { return is_tokens(facts.token_type); },
};

}  // namespace corpuscat
