#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#ifdef __CUDACC__
#define CORPUSCAT_HOST_DEVICE __host__ __device__
#else
#define CORPUSCAT_HOST_DEVICE
#endif

namespace corpuscat {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

// Device code cannot call std::min and std::max.
CORPUSCAT_HOST_DEVICE constexpr u64 least(u64 a, u64 b) { return a < b ? a : b; }
CORPUSCAT_HOST_DEVICE constexpr u64 most(u64 a, u64 b) { return a < b ? b : a; }
CORPUSCAT_HOST_DEVICE constexpr u64 ceil_div(u64 a, u64 b) { return a / b + (a % b != 0 ? 1 : 0); }

/// Returns `part` divided by `whole`, or zero if `whole` is zero.
constexpr double ratio(u64 part, u64 whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// Returns the size in bytes of the narrowest unsigned type that holds `value`.
constexpr u64 width_for(u64 value) {
  if (value <= UINT8_MAX) return 1;
  if (value <= UINT16_MAX) return 2;
  return value <= UINT32_MAX ? 4 : 8;
}

/// Calls `body` with a zero of the unsigned type that is `width` bytes wide.
template <class Body>
decltype(auto) with_width(u64 width, Body&& body) {
  if (width == 1) return body(u8{});
  if (width == 2) return body(u16{});
  if (width == 4) return body(u32{});
  return body(u64{});
}

/// The half-open range [begin, end).
struct Range {
  u64 begin = 0;
  u64 end = 0;
  u64 size() const { return end - begin; }
  bool empty() const { return end == begin; }
  Range clip(Range other) const {
    const u64 low = most(begin, other.begin);
    return {low, most(low, least(end, other.end))};
  }
};

/// Cuts `total` items into `parts` nearly equal ranges, and returns range number `part`.
inline Range share(u64 total, u64 part, u64 parts) {
  const u64 each = ceil_div(total, parts);
  return {least(total, each * part), least(total, each * (part + 1))};
}

}  // namespace corpuscat
