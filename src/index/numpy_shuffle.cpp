#include "index/numpy_shuffle.hpp"

#include <bit>
#include <utility>

namespace corpuscat {

NumpyShuffler::NumpyShuffler(u32 seed) {
  for (u32 i = 0; i < kWords; ++i) {
    state_[i] = seed;
    seed = 1812433253U * (seed ^ (seed >> 30)) + i + 1;
  }
}

void NumpyShuffler::refill() {
  constexpr u64 kLag = 397;
  const auto twist = [&](u64 i, u64 next, u64 far) {
    const u32 joined = (state_[i] & 0x80000000U) | (state_[next] & 0x7fffffffU);
    state_[i] = state_[far] ^ (joined >> 1) ^ ((0U - (joined & 1)) & 0x9908b0dfU);
  };
  for (u64 i = 0; i < kWords - kLag; ++i) twist(i, i + 1, i + kLag);
  for (u64 i = kWords - kLag; i < kWords - 1; ++i) twist(i, i + 1, i + kLag - kWords);
  twist(kWords - 1, 0, kLag - 1);
  for (u64 i = 0; i < kWords; ++i) {
    u32 y = state_[i];
    y ^= y >> 11;
    y ^= (y << 7) & 0x9d2c5680U;
    y ^= (y << 15) & 0xefc60000U;
    draws_[i] = y ^ (y >> 18);
  }
  used_ = 0;
}

u64 NumpyShuffler::draw(u32 place, u32* partners) {
  if (used_ == kWords) refill();
  const u32 mask = UINT32_MAX >> std::countl_zero(place);
  // A draw above the place is thrown away. Up to half are, so that must not be a branch.
  const u64 end = least(kWords, used_ + (place - mask / 2));
  u64 found = 0;
  for (u64 i = std::exchange(used_, end); i < end; ++i) {
    const u32 value = draws_[i] & mask;
    partners[found] = value;
    found += value + found <= place ? 1 : 0;
  }
  return found;
}

void NumpyShuffler::shuffle(std::span<u32> values) {
  constexpr u64 kAhead = 64;
  constexpr u64 kBatch = 4096;
  std::array<u32, kBatch + kWords + kAhead> partners{};
  for (u64 left = values.size(); left > 1;) {
    u64 count = 0;
    while (count < kBatch && left - count > 1) {
      count += draw(static_cast<u32>(left - count - 1), &partners[count]);
    }
    for (u64 i = 0; i < count; ++i) {
      __builtin_prefetch(values.data() + least(partners[i + kAhead], left), 1);
      std::swap(values[left - 1 - i], values[partners[i]]);
    }
    left -= count;
  }
}

}  // namespace corpuscat
