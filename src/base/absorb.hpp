#pragma once

#include "base/types.hpp"

namespace corpuscat {

/// Folds `value` into the hash `key`. Native order is built on this function, as docs/order.md
/// specifies, so it must never change.
CORPUSCAT_HOST_DEVICE constexpr u64 absorb(u64 key, u64 value) {
  u64 x = key + (value + 1) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

}  // namespace corpuscat
