#include "base/arena.hpp"

namespace corpuscat {

void* Arena::take(u64 bytes) {
  constexpr u64 kBlock = u64{32} << 20;
  bytes = ceil_div(bytes, 8) * 8;
  const std::lock_guard lock(mutex_);
  if (bytes > kBlock / 8) return blocks_.emplace_back(allocate_(bytes)).get();
  if (bytes > spare_.size()) {
    // Blocks start small, so that a small job touches little memory.
    const u64 size = most(bytes, least(kBlock, u64{1} << least(16 + 2 * blocks_.size(), 32)));
    spare_ = {static_cast<std::byte*>(blocks_.emplace_back(allocate_(size)).get()), size};
  }
  return std::exchange(spare_, spare_.subspan(bytes)).data();
}

}  // namespace corpuscat
