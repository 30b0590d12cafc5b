#include "formats/detail/arrow_batches.hpp"

#include "base/text.hpp"

namespace corpuscat {
namespace {

constexpr std::string_view kArrowMagic = "ARROW1";

// The numbers of Arrow's Message.fbs and File.fbs.
enum MessagePart { kHeaderKind = 1, kHeader = 2, kBodyBytes = 3 };
enum HeaderKind : u8 { kSchema = 1, kRecordBatch = 3 };
enum BatchPart { kNodes = 1, kBuffers = 2, kCompression = 3, kViewCounts = 4 };
enum FooterPart { kFooterSchema = 1, kFooterBatches = 3 };

}  // namespace

void ArrowBatches::for_each(const std::function<ArrowColumn(const FlatTable&)>& choose,
                            const std::function<void()>& visit) {
  if (bytes_.size() == 0) bytes_.fail(0, "the file is empty");
  try {
    bytes_.at(0, 8).starts_with(kArrowMagic) ? read_file(choose, visit)
                                             : read_stream(choose, visit);
  } catch (const Malformed& error) {
    fail(cat("not Arrow IPC, or damaged: ", error.what()));
  }
}

void ArrowBatches::read_file(const std::function<ArrowColumn(const FlatTable&)>& choose,
                             const std::function<void()>& visit) {
  if (bytes_.size() < 18 || bytes_.at(bytes_.size() - 6, 6) != kArrowMagic)
    bytes_.fail(bytes_.size(), "truncated: the Arrow footer is missing");
  const u64 footer_bytes = bytes_.number_at<u32>(bytes_.size() - 10);
  at_ = bytes_.size() - 10 - least(footer_bytes, bytes_.size() - 10);
  const std::string text(bytes_.at(at_, footer_bytes));
  const FlatTable footer = FlatTable::root_of(text);
  column_ = choose(footer.table(kFooterSchema));
  if (column_.is_encoded) return;
  const std::string_view blocks = footer.vector(kFooterBatches, 24);
  for (u64 i = 0; i < blocks.size(); i += 24) {
    at_ = number_in<u64>(blocks, i);
    if (at_ < body_.end) throw Malformed("record batches overlap");
    const auto message = read_message();
    if (!message || message->number<u8>(kHeaderKind) != kRecordBatch)
      throw Malformed("a record batch is not where the footer says");
    visit_batch(message->table(kHeader), visit);
  }
}

void ArrowBatches::read_stream(const std::function<ArrowColumn(const FlatTable&)>& choose,
                               const std::function<void()>& visit) {
  is_stream_ = true;
  auto message = read_message();
  if (!message || message->number<u8>(kHeaderKind) != kSchema)
    throw Malformed("it does not begin with a schema");
  column_ = choose(message->table(kHeader));
  if (column_.is_encoded) return;
  while ((at_ = body_.end) < bytes_.size() && (message = read_message())) {
    if (message->number<u8>(kHeaderKind) == kRecordBatch)
      visit_batch(message->table(kHeader), visit);
  }
  if (bytes_.size() - at_ > 8 && bytes_.number_at<u32>(at_ + 8) != 0)
    bytes_.fail(at_ + 8, "more follows the stream's end mark; were two files joined?");
}

/// Reads the message at `at_`, and sets `body_`. Returns nothing at the stream's end mark.
std::optional<FlatTable> ArrowBatches::read_message() {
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

void ArrowBatches::visit_batch(const FlatTable& batch, const std::function<void()>& visit) {
  batch_ = &batch;
  visit();
  batch_ = nullptr;
}

bool ArrowBatches::has_clean_end() {
  constexpr u64 kStep = u64{1} << 15;
  for (u64 at = at_ + 8; is_stream_ && at < bytes_.size(); at += kStep) {
    if (bytes_.at(at, least(kStep, bytes_.size() - at)).find_first_not_of('\0') !=
        std::string_view::npos)
      return false;
  }
  return true;
}

bool ArrowBatches::is_compressed() const { return batch_->has(kCompression); }

u64 ArrowBatches::documents() const {
  if (column_.is_flat) return 1;
  const u64 rows = node_of(0).length;
  if (rows > INT32_MAX || (rows > 0 && column_.offset_width == 0 && column_.fixed_size == 0))
    throw Malformed("a batch has an odd size");
  return rows;
}

u64 ArrowBatches::offset_bytes() const {
  const Node items = is_list() ? node_of(1) : Node{};
  return documents() * (column_.offset_width + 1) + (items.nulls == 0 ? 0 : items.length / 8);
}

void ArrowBatches::for_each_row(const std::function<void(const ArrowRow&)>& visit) {
  const Node rows = node_of(0);
  const u64 capacity = value_capacity();
  if (column_.is_flat) {
    if (rows.length > capacity) throw Malformed("a buffer is shorter than its column");
    return visit({.values = {0, rows.length}, .has_null_token = rows.nulls != 0});
  }
  if (documents() == 0) return;
  const u64 width = column_.offset_width;
  const Node items = is_list() ? node_of(1) : Node{};
  const std::string present = rows.nulls == 0 ? "" : content_of(0, ceil_div(rows.length, 8));
  const std::string items_present =
      items.nulls == 0 ? "" : content_of(width == 0 ? 1 : 2, ceil_div(items.length, 8));
  const std::string offsets = width == 0 ? "" : content_of(1, (rows.length + 1) * width);
  const auto start_of = [&](u64 row) {
    if (width == 0) return row * column_.fixed_size;
    return width == 4 ? number_in<u32>(offsets, 4 * row) : number_in<u64>(offsets, 8 * row);
  };
  const auto is_null = [](const std::string& bits, u64 i) {
    return !bits.empty() && (number_in<u8>(bits, i / 8) >> i % 8 & 1) == 0;
  };
  if (start_of(rows.length) > capacity) throw Malformed("a row runs past its buffer");
  for (u64 number = 0; number < rows.length; ++number) {
    ArrowRow row{{start_of(number), start_of(number + 1)}, is_null(present, number)};
    if (row.values.begin > row.values.end || row.values.end > capacity)
      throw Malformed("the offsets of a column fall");
    if (row.is_null) row.values.end = row.values.begin;
    for (u64 i = row.values.begin; items.nulls != 0 && i < row.values.end; ++i)
      row.has_null_token = row.has_null_token || is_null(items_present, i);
    visit(row);
  }
}

Frame ArrowBatches::values() { return frame_of(values_number()); }

u64 ArrowBatches::value_capacity() {
  return plain_size(buffer_of(values_number())) / width_of(column_.type);
}

std::string ArrowBatches::first_values(u64 count) {
  return content_of(values_number(), count * width_of(column_.type));
}

u64 ArrowBatches::values_number() const {
  return column_.is_flat ? 1 : 2 + (is_list() && column_.offset_width != 0 ? 1 : 0);
}

ArrowBatches::Node ArrowBatches::node_of(u64 number) const {
  const std::string_view nodes = batch_->vector(kNodes, 16);
  const u64 at = 16 * (column_.nodes_before + number);
  return {number_in<u64>(nodes, at), number_in<u64>(nodes, at + 8)};
}

Range ArrowBatches::buffer_of(u64 number) const {
  for (u64 view = 0; view < column_.views_before; ++view)
    number += number_in<u32>(batch_->vector(kViewCounts, 8), 8 * view);
  const std::string_view buffers = batch_->vector(kBuffers, 16);
  const u64 offset = number_in<u64>(buffers, 16 * (column_.buffers_before + number));
  const u64 size = number_in<u64>(buffers, 16 * (column_.buffers_before + number) + 8);
  if (offset > body_.size() || size > body_.size() - offset)
    throw Malformed("a buffer lies outside its batch");
  return {body_.begin + offset, body_.begin + offset + size};
}

/// A compressed buffer starts with its plain size, or with -1 if it was left plain.
u64 ArrowBatches::plain_size(Range buffer) {
  if (!is_compressed() || buffer.empty()) return buffer.size();
  if (buffer.size() < 8) throw Malformed("a compressed buffer is cut short");
  const u64 size = bytes_.number_at<u64>(buffer.begin);
  if (size != UINT64_MAX && size / (u64{1} << 15) > buffer.size())
    throw Malformed("a buffer claims more than it can unpack to");
  return size == UINT64_MAX ? buffer.size() - 8 : size;
}

Frame ArrowBatches::frame_of(u64 number) {
  const Range buffer = buffer_of(number);
  if (!is_compressed() || buffer.size() < 8) return {buffer};
  const Range rest{buffer.begin + 8, buffer.end};
  if (bytes_.number_at<u64>(buffer.begin) == UINT64_MAX) return {rest};
  const bool is_zstd = batch_->table(kCompression).number<u8>(0) == 1;
  return {rest, is_zstd ? Frame::Kind::kZstd : Frame::Kind::kLz4};
}

std::string ArrowBatches::content_of(u64 number, u64 wanted) {
  if (plain_size(buffer_of(number)) < wanted)
    throw Malformed("a buffer is shorter than its column");
  const Frame frame = frame_of(number);
  if (frame.kind == Frame::Kind::kPlain) return std::string(bytes_.at(frame.bytes.begin, wanted));
  auto plain = unpack_frame(bytes_.at(frame.bytes.begin, frame.bytes.size()),
                            frame.kind == Frame::Kind::kZstd, wanted);
  if (!plain || plain->size() != wanted) throw Malformed("a compressed buffer does not unpack");
  return std::move(*plain);
}

}  // namespace corpuscat
