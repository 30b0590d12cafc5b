#pragma once

#include <atomic>
#include <string>

#include "base/buffer.hpp"

namespace corpuscat {

/// RAM, on huge pages where the system has them: random reads of large arrays depend on that.
Allocation allocate_pages(u64 bytes);

/// Hands out the arrays that grow with the dataset: RAM up to a cap, then mapped scratch files.
/// Thread-safe. It must outlive what it hands out.
class Memory {
 public:
  Memory(u64 cap, std::string scratch) : cap_(cap), scratch_(std::move(scratch)) {}

  /// Throws DataError if the scratch folder is needed and has no room.
  Allocation allocate(u64 bytes);
  u64 cap() const { return cap_; }
  u64 spilled() const { return spilled_; }

 private:
  Allocation spill(u64 bytes);

  u64 cap_;
  std::string scratch_;
  std::atomic<u64> in_ram_ = 0;
  std::atomic<u64> spilled_ = 0;
};

}  // namespace corpuscat
