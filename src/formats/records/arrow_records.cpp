// The records of Arrow IPC. A column of plain rows is read piece by piece, however large a record
// batch is. Apache Arrow's library decodes other columns, and the kept ones, a batch at a time.
#include "formats/arrow_library.hpp"
#include "formats/detail/arrow_batches.hpp"
#include "formats/detail/forward_bytes.hpp"
#include "formats/records/holes.hpp"
#include "formats/records/readers.hpp"

namespace corpuscat {
namespace {

void add_arrow_batch(const File& file, const ArrowColumn& column, ArrowBatches& batches,
                     KeptRows* kept_rows, RecordSink& sink) {
  if (batches.offset_bytes() > reader_memory_limit(sink.options) / 2)
    throw past_memory_limit(file.path(), "a record batch", sink.options);
  const u64 width = width_of(column.type);
  const Frame frame = batches.values();
  const bool may_have_holes = frame.kind == Frame::Kind::kPlain && !is_tokens(column.type);
  ForwardBytes values(file, frame, sink.memory());
  batches.for_each_row([&](const ArrowRow& row) {
    const std::string_view kept = kept_rows == nullptr ? sink.nothing_kept() : kept_rows->next();
    const u64 size = row.values.size() * width;
    if (row.is_null) return sink.add_null();
    if (row.has_null_token) return sink.add_null_token();
    if (!sink.fits(size)) return sink.add_oversized(size);
    const std::string_view content = values.at(row.values.begin * width, size);
    if (may_have_holes && touches_hole(file, frame.bytes.begin + row.values.begin * width, content))
      return sink.add_fault(kHoleCause);
    sink.add(content, column.type, kept);
  });
}

bool may_be_nested(const std::optional<std::string>& name) {
  return name && name->find('.') != std::string::npos;
}

}  // namespace

void read_arrow_records(const ShardFiles& files, Range /*part*/, RecordSink& sink) {
  const File& file = files.data;
  const ShardOptions& named = sink.options.shard;
  if (may_be_nested(named.text_column) || may_be_nested(named.token_column))
    return arrow_library(file).read_encoded_records(file, named, sink);

  ArrowBatches batches(file);
  ArrowColumn column;
  std::unique_ptr<KeptRows> kept;
  const auto choose = [&](const FlatTable& schema) {
    column = find_arrow_column(file.path(), schema, named, sink.options.wants_text);
    sink.column = column.name;
    if (!sink.options.kept_columns.empty() && !column.is_encoded && !column.is_flat)
      kept = arrow_library(file).open_kept_rows(file, sink.options);
    return column;
  };
  batches.for_each(choose, [&] { add_arrow_batch(file, column, batches, kept.get(), sink); });
  if (column.is_encoded) {
    ShardOptions choice;
    (is_tokens(column.type) ? choice.token_column : choice.text_column) = column.name;
    return arrow_library(file).read_encoded_records(file, choice, sink);
  }
  if (!batches.has_clean_end()) batches.fail(std::string(kHoleCause));
}

}  // namespace corpuscat
