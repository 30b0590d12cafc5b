#include "formats/records/batch_memory.hpp"

#include <cstring>
#include <mutex>

#include "base/memory.hpp"

namespace corpuscat {
namespace {

/// The blocks of `kBatchBytes` that are not in use.
class BlockPool {
 public:
  BlockPool() { spare_.reserve(kMostSpare); }

  Allocation take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return allocate_pages(kBatchBytes + kParserPadding);
    Allocation block = std::move(spare_.back());
    spare_.pop_back();
    return block;
  }

  void give_back(Allocation block) {
    const std::lock_guard lock(mutex_);
    if (spare_.size() < kMostSpare) spare_.push_back(std::move(block));
  }

 private:
  static constexpr u64 kMostSpare = 64;

  std::mutex mutex_;
  std::vector<Allocation> spare_;
};

BlockPool& block_pool() {
  static BlockPool pool;
  return pool;
}

}  // namespace

BatchBuffer::BatchBuffer(u64 least_capacity)
    : capacity_(least_capacity > kBatchBytes / 8 ? most(least_capacity, kBatchBytes)
                                                 : least_capacity) {
  block_ =
      capacity_ == kBatchBytes ? block_pool().take() : allocate_pages(capacity_ + kParserPadding);
}

BatchBuffer& BatchBuffer::operator=(BatchBuffer&& other) noexcept {
  std::swap(block_, other.block_);
  std::swap(capacity_, other.capacity_);
  return *this;
}

BatchBuffer::~BatchBuffer() {
  if (capacity_ == kBatchBytes) block_pool().give_back(std::move(block_));
}

void BatchBuffer::grow(u64 bytes, u64 filled) {
  if (bytes <= capacity_) return;
  // Pages cost nothing until they are written, so a large step is cheap, and spares copies.
  BatchBuffer larger(most(bytes, 4 * capacity_));
  if (filled > 0) std::memcpy(larger.data(), data(), filled);
  *this = std::move(larger);
}

std::string_view BatchArena::copy(std::string_view bytes) {
  if (bytes.empty()) return {};
  if (blocks_.empty() || bytes.size() > blocks_.back().capacity() - filled_) {
    blocks_.emplace_back(most(bytes.size(), least(kBatchBytes, 8 * bytes_)));
    filled_ = 0;
  }
  char* place = blocks_.back().data() + filled_;
  std::memcpy(place, bytes.data(), bytes.size());
  filled_ += bytes.size();
  bytes_ += bytes.size();
  return {place, bytes.size()};
}

std::string_view BatchArena::copy_fault(std::string_view cause) {
  if (cause != last_fault_) last_fault_ = copy(cause);
  return last_fault_;
}

}  // namespace corpuscat
