#pragma once

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <arrow/util/config.h>
#include <arrow/util/future.h>

#include <algorithm>
#include <utility>

#include "formats/arrow_library.hpp"

// What the probes that use Apache Arrow's library share.
namespace corpuscat::module {

Probed read_parquet(const File& file, const ProbeContext& context, const DocumentVisitor& visit);
Probed read_encoded(const File& file, const ArrowColumn& column, const ProbeContext& context,
                    const DocumentVisitor& visit);
std::vector<DecodedUnit> row_groups(const File& file, std::string_view column);

/// Lets the library read a file that is already open.
class OpenFile final : public arrow::io::RandomAccessFile {
 public:
  using Pending = arrow::Future<std::shared_ptr<arrow::Buffer>>;

  explicit OpenFile(const File& file) : file_(file), size_(static_cast<i64>(file.status().size)) {}

  arrow::Result<i64> ReadAt(i64 offset, i64 count, void* out) override {
    count = available(offset, count);
    file_.read(offset, out, count);
    return count;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(i64 offset, i64 count) override {
    std::string bytes(available(offset, count), '\0');
    file_.read(offset, bytes.data(), bytes.size());
    return arrow::Buffer::FromString(std::move(bytes));
  }
  // The library's own threads would outlive the file and the memory pool.
  Pending ReadAsync(const arrow::io::IOContext& /*context*/, i64 offset, i64 count) override {
    return Pending::MakeFinished(ReadAt(offset, count));
  }
#if ARROW_VERSION_MAJOR >= 25
  Pending ReadAsync(const arrow::io::IOContext& context, i64 offset, i64 count,
                    bool may_be_short) override {
    if (may_be_short || available(offset, count) == count) return ReadAsync(context, offset, count);
    return Pending::MakeFinished(arrow::Status::IOError("the file ends too early"));
  }
#endif
  arrow::Result<i64> GetSize() override { return size_; }

  arrow::Result<i64> Read(i64 count, void* out) override {
    return ReadAt(std::exchange(at_, at_ + available(at_, count)), count, out);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(i64 count) override {
    return ReadAt(std::exchange(at_, at_ + available(at_, count)), count);
  }
  arrow::Result<i64> Tell() const override { return at_; }
  arrow::Status Seek(i64 offset) override {
    at_ = offset;
    return arrow::Status::OK();
  }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  i64 available(i64 offset, i64 count) const {
    return offset < 0 || offset > size_ ? 0 : std::clamp<i64>(count, 0, size_ - offset);
  }

  const File& file_;
  i64 size_;
  i64 at_ = 0;
};

/// Refuses a size that a damaged page header claims.
class BoundedPool final : public arrow::ProxyMemoryPool {
 public:
  explicit BoundedPool(i64 limit) : ProxyMemoryPool(arrow::system_memory_pool()), limit_(limit) {}

  arrow::Status Allocate(i64 size, i64 alignment, u8** out) override {
    return size > limit_ ? refusal() : ProxyMemoryPool::Allocate(size, alignment, out);
  }
  arrow::Status Reallocate(i64 old_size, i64 size, i64 alignment, u8** block) override {
    return size > limit_ ? refusal()
                         : ProxyMemoryPool::Reallocate(old_size, size, alignment, block);
  }

 private:
  static arrow::Status refusal() {
    return arrow::Status::Invalid("a page claims more bytes than the file can hold");
  }
  i64 limit_;
};

}  // namespace corpuscat::module
