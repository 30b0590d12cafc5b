// Arrow IPC columns whose rows are views, entries of a dictionary, or runs.
#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/ree_util.h>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/content_sample.hpp"
#include "formats/detail/extents.hpp"
#include "formats/module/module.hpp"

namespace corpuscat::module {
namespace {

using arrow::Type;

/// One value of an array.
struct Cell {
  const arrow::Array* array;
  i64 row;

  template <class Array>
  const Array& as() const {
    return static_cast<const Array&>(*array);
  }
};

/// Follows dictionaries and runs to the value itself, which may be null.
Cell resolved(Cell cell) {
  switch (cell.array->type_id()) {
    case Type::EXTENSION:
      return resolved({cell.as<arrow::ExtensionArray>().storage().get(), cell.row});
    case Type::DICTIONARY: {
      const auto& array = cell.as<arrow::DictionaryArray>();
      if (array.indices()->IsNull(cell.row)) return {array.indices().get(), cell.row};
      return resolved({array.dictionary().get(), array.GetValueIndex(cell.row)});
    }
    case Type::RUN_END_ENCODED: {
      const arrow::ArraySpan runs(*cell.array->data());
      return resolved({cell.as<arrow::RunEndEncodedArray>().values().get(),
                       arrow::ree_util::FindPhysicalIndex(runs, cell.row, runs.offset)});
    }
    default:
      return cell;
  }
}

/// The first item of a list, and the number of its items.
template <class List>
std::pair<Cell, i64> items_in(Cell cell) {
  const List& list = cell.as<List>();
  return {{list.values().get(), list.value_offset(cell.row)}, list.value_length(cell.row)};
}

std::pair<Cell, i64> items_of(Cell cell) {
  switch (cell.array->type_id()) {
    case Type::LIST:
      return items_in<arrow::ListArray>(cell);
    case Type::LARGE_LIST:
      return items_in<arrow::LargeListArray>(cell);
    case Type::LIST_VIEW:
      return items_in<arrow::ListViewArray>(cell);
    case Type::LARGE_LIST_VIEW:
      return items_in<arrow::LargeListViewArray>(cell);
    case Type::FIXED_SIZE_LIST:
      return items_in<arrow::FixedSizeListArray>(cell);
    default:
      throw Malformed("a batch does not have the type that the schema gives");
  }
}

std::string_view bytes_of(Cell cell) {
  const Type::type type = cell.array->type_id();
  if (arrow::is_binary_like(type)) return cell.as<arrow::BinaryArray>().GetView(cell.row);
  if (arrow::is_large_binary_like(type))
    return cell.as<arrow::LargeBinaryArray>().GetView(cell.row);
  if (arrow::is_binary_view_like(type)) return cell.as<arrow::BinaryViewArray>().GetView(cell.row);
  if (type == Type::FIXED_SIZE_BINARY)
    return cell.as<arrow::FixedSizeBinaryArray>().GetView(cell.row);
  throw Malformed("a batch does not have the type that the schema gives");
}

void check(const arrow::Status& status) {
  if (!status.ok()) throw Malformed(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

class EncodedProbe {
 public:
  EncodedProbe(const File& file, const ArrowColumn& column, const ProbeContext& context,
               const DocumentVisitor& visit)
      : file_(file),
        column_(column),
        visit_(visit),
        extents_(file, context.store),
        ids_(context.options) {}

  Probed run() {
    BoundedPool pool(static_cast<i64>(most(1024 * file_.status().size, u64{1} << 28)));
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = &pool;
    options.use_threads = false;
    options.included_fields = {static_cast<int>(column_.number)};
    const auto input = std::make_shared<OpenFile>(file_);
    if (checked(input->ReadAt(0, 6))->ToString() == "ARROW1") {
      const auto reader = checked(arrow::ipc::RecordBatchFileReader::Open(input, options));
      for (int i = 0; i < reader->num_record_batches(); ++i)
        add(*checked(reader->ReadRecordBatch(i)));
    } else {
      const auto reader = checked(arrow::ipc::RecordBatchStreamReader::Open(input.get(), options));
      while (const auto batch = checked(reader->Next())) add(*batch);
      if (checked(input->Read(4))->ToString().find_first_not_of('\0') != std::string::npos)
        throw Malformed("more follows the stream's end mark; were two files joined?");
    }
    ShardFacts facts{.format = Format::kArrowRows,
                     .token_type = column_.type,
                     .compression = Compression::kByRows,
                     .label_column = column_.label_column};
    ids_.report(facts);
    return extents_.finish(facts, column_.name);
  }

 private:
  void add(const arrow::RecordBatch& batch) {
    check(batch.ValidateFull());
    extents_.expect(batch.num_rows());
    const auto column = batch.column(0);
    for (i64 row = 0; row < batch.num_rows(); ++row) {
      const Cell cell = resolved({column.get(), row});
      std::string_view content;
      if (cell.array->IsValid(cell.row))
        content = is_tokens(column_.type) ? tokens_of(cell) : bytes_of(cell);
      extents_.add(0, content.size() / width_of(column_.type));
      if (ids_.awaits_tokens()) ids_.add(content, column_.type);
      if (visit_) visit_(content, column_.type);
    }
  }

  /// Valid until the next call.
  std::string_view tokens_of(Cell list) {
    const auto [first, count] = items_of(list);
    const i64 width = static_cast<i64>(width_of(column_.type));
    // Runs can stand for any number of tokens.
    if (count > i64{1} << 26) throw Malformed("an encoded row has more than 2^26 tokens");
    tokens_.clear();
    for (i64 i = 0; i < count; ++i) {
      const Cell token = resolved({first.array, first.row + i});
      if (token.array->IsNull(token.row))
        throw DataError(file_.path(), "", cat("document ", extents_.size(), " has a null token"));
      if (token.array->type()->byte_width() != width)
        throw Malformed("a batch does not have the type that the schema gives");
      tokens_.append(
          token.array->data()->GetValues<char>(1, (token.array->offset() + token.row) * width),
          width);
    }
    return tokens_;
  }

  const File& file_;
  const ArrowColumn& column_;
  const DocumentVisitor& visit_;
  Extents extents_;
  IdCheck ids_;
  std::string tokens_;
};

}  // namespace

Probed read_encoded(const File& file, const ArrowColumn& column, const ProbeContext& context,
                    const DocumentVisitor& visit) {
  try {
    return EncodedProbe(file, column, context, visit).run();
  } catch (const Malformed& error) {
    throw DataError(file.path(), "", cat("not Arrow IPC, or damaged: ", error.what()));
  }
}

}  // namespace corpuscat::module
