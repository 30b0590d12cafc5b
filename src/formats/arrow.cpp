// Arrow IPC, in the file and in the stream format. Only headers and list offsets are read. Arrow's
// library would do more, and does not tell where in the file a buffer lies. It decodes only the
// columns whose rows are no plain runs of bytes.
#include "base/text.hpp"
#include "formats/arrow_library.hpp"
#include "formats/content_sample.hpp"
#include "formats/detail/arrow_schema.hpp"
#include "formats/detail/bytes.hpp"
#include "formats/detail/codecs.hpp"
#include "formats/detail/extents.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

constexpr std::string_view kArrowMagic = "ARROW1";

// The numbers of Arrow's Message.fbs and File.fbs.
enum MessagePart { kHeaderKind = 1, kHeader = 2, kBodyBytes = 3 };
enum HeaderKind : u8 { kSchema = 1, kRecordBatch = 3 };
enum BatchPart { kNodes = 1, kBuffers = 2, kCompression = 3, kViewCounts = 4 };
enum FooterPart { kFooterSchema = 1, kFooterBatches = 3 };

class ArrowProbe {
 public:
  /// `visit` may be empty.
  ArrowProbe(const File& file, const ProbeContext& context, const DocumentVisitor& visit)
      : file_(file),
        context_(context),
        visit_(visit),
        bytes_(file),
        extents_(file, context.store),
        ids_(context.options) {}

  Probed run() {
    if (bytes_.size() == 0) bytes_.fail(0, "the file is empty");
    try {
      bytes_.at(0, 8).starts_with(kArrowMagic) ? read_file() : read_stream();
    } catch (const Malformed& error) {
      bytes_.fail(at_, cat("not Arrow IPC, or damaged: ", error.what()));
    }
    if (column_.is_encoded)
      return arrow_library(file_).read_encoded(file_, column_, context_, visit_);
    ShardFacts facts{.format = column_.is_flat ? Format::kArrowBatches : Format::kArrowRows,
                     .token_type = column_.type,
                     .compression = is_compressed_ ? Compression::kByRows : Compression::kNone,
                     .label_column = column_.label_column};
    ids_.report(facts);
    return extents_.finish(facts, column_.name);
  }

 private:
  struct Node {
    u64 length;
    u64 nulls;
  };

  void read_file() {
    if (bytes_.size() < 18 || bytes_.at(bytes_.size() - 6, 6) != kArrowMagic)
      bytes_.fail(bytes_.size(), "truncated: the Arrow footer is missing");
    const u64 footer_bytes = bytes_.number_at<u32>(bytes_.size() - 10);
    at_ = bytes_.size() - 10 - least(footer_bytes, bytes_.size() - 10);
    const std::string text(bytes_.at(at_, footer_bytes));
    const FlatTable footer = FlatTable::root_of(text);
    column_ = find_arrow_column(file_.path(), footer.table(kFooterSchema), context_.options);
    if (column_.is_encoded) return;
    const std::string_view blocks = footer.vector(kFooterBatches, 24);
    for (u64 i = 0; i < blocks.size(); i += 24) {
      at_ = number_in<u64>(blocks, i);
      if (at_ < body_.end) throw Malformed("record batches overlap");
      const auto message = read_message();
      if (!message || message->number<u8>(kHeaderKind) != kRecordBatch)
        throw Malformed("a record batch is not where the footer says");
      add_batch(message->table(kHeader));
    }
  }

  void read_stream() {
    auto message = read_message();
    if (!message || message->number<u8>(kHeaderKind) != kSchema)
      throw Malformed("it does not begin with a schema");
    column_ = find_arrow_column(file_.path(), message->table(kHeader), context_.options);
    if (column_.is_encoded) return;
    while ((at_ = body_.end) < bytes_.size() && (message = read_message())) {
      if (message->number<u8>(kHeaderKind) == kRecordBatch) add_batch(message->table(kHeader));
    }
    if (bytes_.size() - at_ > 8 && bytes_.number_at<u32>(at_ + 8) != 0)
      bytes_.fail(at_ + 8, "more follows the stream's end mark; were two files joined?");
  }

  /// Reads the message at `at_`, and sets `body_`. Returns nothing at the stream's end mark.
  std::optional<FlatTable> read_message() {
    const u64 start = at_ + (bytes_.number_at<u32>(at_) == UINT32_MAX ? 8 : 4);
    const u64 size = bytes_.number_at<u32>(start - 4);
    if (size == 0) return std::nullopt;
    if (size > least(bytes_.size() - start, u64{1} << 26))
      throw Malformed("a message runs past the end of the file");
    header_ = bytes_.at(start, size);
    const FlatTable message = FlatTable::root_of(header_);
    const u64 body_bytes = message.number<u64>(kBodyBytes);
    if (body_bytes > bytes_.size() - start - size)
      bytes_.fail(bytes_.size(), "truncated: the file ends inside a record batch");
    body_ = {start + size, start + size + body_bytes};
    return message;
  }

  Node node_of(const FlatTable& batch, u64 number) const {
    const std::string_view nodes = batch.vector(kNodes, 16);
    const u64 at = 16 * (column_.nodes_before + number);
    return {number_in<u64>(nodes, at), number_in<u64>(nodes, at + 8)};
  }

  Range buffer_of(const FlatTable& batch, u64 number) const {
    for (u64 view = 0; view < column_.views_before; ++view)
      number += number_in<u32>(batch.vector(kViewCounts, 8), 8 * view);
    const std::string_view buffers = batch.vector(kBuffers, 16);
    const u64 offset = number_in<u64>(buffers, 16 * (column_.buffers_before + number));
    const u64 size = number_in<u64>(buffers, 16 * (column_.buffers_before + number) + 8);
    if (offset > body_.size() || size > body_.size() - offset)
      throw Malformed("a buffer lies outside its batch");
    return {body_.begin + offset, body_.begin + offset + size};
  }

  /// A compressed buffer starts with its plain size, or with -1 if it was left plain.
  u64 plain_size(const FlatTable& batch, Range buffer) {
    if (!batch.has(kCompression) || buffer.empty()) return buffer.size();
    if (buffer.size() < 8) throw Malformed("a compressed buffer is cut short");
    const u64 size = bytes_.number_at<u64>(buffer.begin);
    if (size != UINT64_MAX && size / (u64{1} << 15) > buffer.size())
      throw Malformed("a buffer claims more than it can unpack to");
    return size == UINT64_MAX ? buffer.size() - 8 : size;
  }

  std::string content_of(const FlatTable& batch, u64 number, u64 wanted) {
    const Range buffer = buffer_of(batch, number);
    if (plain_size(batch, buffer) < wanted) throw Malformed("a buffer is shorter than its column");
    if (!batch.has(kCompression)) return std::string(bytes_.at(buffer.begin, wanted));
    if (bytes_.number_at<u64>(buffer.begin) == UINT64_MAX)
      return std::string(bytes_.at(buffer.begin + 8, wanted));
    auto plain = unpack_frame(bytes_.at(buffer.begin + 8, buffer.size() - 8),
                              batch.table(kCompression).number<u8>(0) == 1, wanted);
    if (!plain || plain->size() != wanted) throw Malformed("a compressed buffer does not unpack");
    return std::move(*plain);
  }

  void add_batch(const FlatTable& batch) {
    is_compressed_ = is_compressed_ || batch.has(kCompression);
    const bool is_list = is_tokens(column_.type) && !column_.is_flat;
    const u64 width = width_of(column_.type);
    const Node rows = node_of(batch, 0);
    const u64 values_number =
        column_.is_flat ? 1 : 2 + (is_list && column_.offset_width != 0 ? 1 : 0);
    const Range values = buffer_of(batch, values_number);
    const u64 capacity = plain_size(batch, values) / width;
    const std::string content =
        visit_ && capacity != 0 ? content_of(batch, values_number, capacity * width) : "";
    const auto add = [&](Range extent) {
      extents_.add(values.begin + extent.begin * width, extent.size());
      // The content sample of a compressed file has no tokens, so the first document stands in.
      if (is_compressed_ && is_tokens(column_.type) && !extent.empty() && ids_.awaits_tokens())
        ids_.add(content_of(batch, values_number, extent.end * width).substr(extent.begin * width),
                 column_.type);
      if (!visit_) return;
      visit_(std::string_view(content).substr(extent.begin * width, extent.size() * width),
             column_.type);
    };
    if (column_.is_flat) {
      if (rows.nulls != 0) bytes_.fail(at_, cat("document ", extents_.size(), " has a null token"));
      if (rows.length > capacity) throw Malformed("a buffer is shorter than its column");
      return add({0, rows.length});
    }
    if (rows.length == 0) return;
    if (rows.length > INT32_MAX || (column_.offset_width == 0 && column_.fixed_size == 0))
      throw Malformed("a batch has an odd size");
    extents_.expect(rows.length);
    const Node items = is_list ? node_of(batch, 1) : Node{};
    const std::string present =
        rows.nulls == 0 ? "" : content_of(batch, 0, ceil_div(rows.length, 8));
    const std::string items_present =
        items.nulls == 0
            ? ""
            : content_of(batch, column_.offset_width == 0 ? 1 : 2, ceil_div(items.length, 8));
    const std::string offsets =
        column_.offset_width == 0 ? ""
                                  : content_of(batch, 1, (rows.length + 1) * column_.offset_width);
    const auto start_of = [&](u64 row) {
      if (column_.offset_width == 0) return row * column_.fixed_size;
      return column_.offset_width == 4 ? number_in<u32>(offsets, 4 * row)
                                       : number_in<u64>(offsets, 8 * row);
    };
    const auto is_null = [](const std::string& bits, u64 i) {
      return !bits.empty() && (number_in<u8>(bits, i / 8) >> i % 8 & 1) == 0;
    };
    if (start_of(rows.length) > capacity) throw Malformed("a row runs past its buffer");
    for (u64 row = 0; row < rows.length; ++row) {
      Range extent{start_of(row), start_of(row + 1)};
      if (extent.begin > extent.end || extent.end > capacity)
        throw Malformed("the offsets of a column fall");
      if (is_null(present, row)) extent.end = extent.begin;
      for (u64 i = extent.begin; items.nulls != 0 && i < extent.end; ++i) {
        if (is_null(items_present, i))
          bytes_.fail(at_, cat("document ", extents_.size(), " has a null token"));
      }
      add(extent);
    }
  }

  const File& file_;
  const ProbeContext& context_;
  const DocumentVisitor& visit_;
  Bytes bytes_;
  Extents extents_;
  IdCheck ids_;
  ArrowColumn column_;
  bool is_compressed_ = false;
  u64 at_ = 0;
  std::string header_;
  Range body_;
};

Role arrow_role(std::string_view name) {
  // Hugging Face keeps the results of later transforms beside the shards, in "cache-" files.
  return ends_in(name, {".arrow", ".arrows"}) && !name.starts_with("cache-") ? Role::kShard
                                                                             : Role::kStray;
}

Probed read_arrow(const ShardFiles& files, const ProbeContext& context,
                  const DocumentVisitor& visit) {
  return ArrowProbe(files.data, context, visit).run();
}

}  // namespace

extern const FormatDescriptor kArrowFormat = {
    .role_of = arrow_role,
    .probe = probe_by_reading<read_arrow>,
    .read = read_arrow,
};

}  // namespace corpuscat
