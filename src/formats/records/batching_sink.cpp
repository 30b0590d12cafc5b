#include "formats/records/batching_sink.hpp"

#include "formats/detail/documents.hpp"
#include "formats/records/batch_memory.hpp"
#include "formats/records/json_record.hpp"

namespace corpuscat {

/// Records that a format has taken apart already. Only their UTF-8 is left to check.
class CopiedBatch final : public RecordBatch {
 public:
  explicit CopiedBatch(std::string column) : column_(std::move(column)) {}

  u64 bytes() const override { return arena.bytes() + records.size() * sizeof(Record); }
  std::string_view column() const override { return column_; }

  std::span<const Record> parse() override {
    for (Record& record : records) {
      std::string cause = is_tokens(record.type) ? "" : utf8_fault(record.content);
      if (cause.empty() && !utf8_fault(record.kept).empty())
        cause = "a kept column has invalid UTF-8";
      if (!cause.empty()) record = {.fault = arena.copy_fault(cause)};
    }
    return records;
  }

  BatchArena arena;
  std::vector<Record> records;

 private:
  std::string column_;
};

BatchingSink::BatchingSink(const std::string& path, const RecordOptions& options,
                           const BatchVisitor& visit)
    : RecordSink(options), path_(path), visit_(visit) {}

BatchingSink::~BatchingSink() = default;

void BatchingSink::add(std::string_view content, TokenType type, std::string_view kept) {
  if (const u64 size = most(content.size(), kept.size()); !fits(size)) return add_oversized(size);
  CopiedBatch& batch = batch_with_room(content.size() + kept.size());
  batch.records.push_back({.content = batch.arena.copy(content),
                           .type = is_tokens(type) ? type : TokenType::kText,
                           .kept = batch.arena.copy(kept)});
}

void BatchingSink::add_fault(std::string_view cause) {
  CopiedBatch& batch = batch_with_room(cause.size());
  batch.records.push_back({.fault = batch.arena.copy_fault(cause)});
}

void BatchingSink::add_batch(std::unique_ptr<RecordBatch> batch) {
  flush();
  hand_on(std::move(batch));
}

void BatchingSink::flush() {
  if (batch_) hand_on(std::move(batch_));
}

CopiedBatch& BatchingSink::batch_with_room(u64 bytes) {
  if (batch_ && (batch_->bytes() + bytes > kBatchBytes || batch_->column() != column)) flush();
  if (!batch_) batch_ = std::make_unique<CopiedBatch>(column);
  return *batch_;
}

void BatchingSink::hand_on(std::unique_ptr<RecordBatch> batch) const {
  try {
    visit_(std::move(batch));
  } catch (...) {
    throw VisitorFailure{std::current_exception()};
  }
}

void* BatchingSink::do_allocate(size_t bytes, size_t alignment) {
  if (bytes > reader_memory_limit(options) - lent_bytes_)
    throw past_memory_limit(path_, "its compression's window, or its list of documents,", options);
  void* block = std::pmr::new_delete_resource()->allocate(bytes, alignment);
  lent_bytes_ += bytes;
  return block;
}

void BatchingSink::do_deallocate(void* block, size_t bytes, size_t alignment) {
  std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
  lent_bytes_ -= bytes;
}

}  // namespace corpuscat
