#pragma once

#include <cstring>
#include <string_view>

#include "base/types.hpp"

// Hashes for tables in memory, which are short enough to inline. No result depends on them.
namespace corpuscat {

template <class T>
T load_unaligned(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

inline u64 mix_pair(u64 a, u64 b) {
  const auto product = static_cast<__uint128_t>(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd1b54a32d192ed03);
  return static_cast<u64>(product >> 64) ^ static_cast<u64>(product);
}

inline u64 mix_bytes(std::string_view bytes) {
  const char* at = bytes.data();
  const u64 size = bytes.size();
  u64 hash = size << 56;
  if (size < 4) {
    for (u64 i = 0; i < size; ++i) hash |= u64{static_cast<u8>(at[i])} << 8 * i;
    return mix_pair(hash, 0);
  }
  if (size < 8) return mix_pair(hash | load_unaligned<u32>(at), load_unaligned<u32>(at + size - 4));
  const char* last = at + size - 8;
  for (; at < last; at += 8) hash = mix_pair(hash, load_unaligned<u64>(at));
  return mix_pair(hash, load_unaligned<u64>(last));
}

}  // namespace corpuscat
