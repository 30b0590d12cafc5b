#pragma once

#include "formats/record_sink.hpp"

namespace corpuscat {

class CopiedBatch;

/// Gathers a file's records into batches for a visitor. What the visitor throws comes out as a
/// `VisitorFailure`.
class BatchingSink final : public RecordSink, private std::pmr::memory_resource {
 public:
  BatchingSink(const std::string& path, const RecordOptions& options, const BatchVisitor& visit);
  ~BatchingSink() override;

  void add(std::string_view content, TokenType type, std::string_view kept) override;
  void add_fault(std::string_view cause) override;
  void add_batch(std::unique_ptr<RecordBatch> batch) override;
  std::pmr::memory_resource* memory() override { return this; }

  /// Hands on the records that it still holds.
  void flush();

 private:
  CopiedBatch& batch_with_room(u64 bytes);
  void hand_on(std::unique_ptr<RecordBatch> batch) const;

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* block, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  const std::string& path_;
  const BatchVisitor& visit_;
  std::unique_ptr<CopiedBatch> batch_;
  u64 lent_bytes_ = 0;
};

}  // namespace corpuscat
