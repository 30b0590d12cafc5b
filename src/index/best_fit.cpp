#include "index/best_fit.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "index/keys.hpp"

namespace corpuscat {
namespace {

constexpr u32 kNone = UINT32_MAX;

/// Open bins, in a stack for each amount of room. Two levels of bits say which stacks have any.
class OpenBins {
 public:
  explicit OpenBins(u32 capacity)
      : tops_(capacity + 1, kNone), words_(capacity / 64 + 1), summary_(words_.size() / 64 + 1) {}

  /// The least room that is at least `size`, or zero.
  u32 tightest(u32 size) const {
    if (const u64 bits = words_[size / 64] >> size % 64) return size + std::countr_zero(bits);
    for (u32 word = size / 64 + 1; word / 64 < summary_.size(); word = (word / 64 + 1) * 64) {
      const u64 bits = summary_[word / 64] >> word % 64;
      if (bits == 0) continue;
      word += std::countr_zero(bits);
      return word * 64 + std::countr_zero(words_[word]);
    }
    return 0;
  }

  u32 take(u32 room) {
    const u32 bin = std::exchange(tops_[room], below_[tops_[room]]);
    if (tops_[room] == kNone && (words_[room / 64] ^= u64{1} << room % 64) == 0)
      summary_[room / 4096] ^= u64{1} << room / 64 % 64;
    return bin;
  }

  void put(u32 bin, u32 room) {
    if (bin >= below_.size()) below_.resize(2 * bin + 1);
    below_[bin] = std::exchange(tops_[room], bin);
    words_[room / 64] |= u64{1} << room % 64;
    summary_[room / 4096] |= u64{1} << room / 64 % 64;
  }

 private:
  std::vector<u32> tops_;
  std::vector<u32> below_;
  std::vector<u64> words_;
  std::vector<u64> summary_;
};

/// Cuts whole bins off the front of each part, and sorts the longest first, stably.
std::vector<Part> cut_and_sort(std::span<const Part> parts, u32 capacity) {
  std::vector<u64> places(capacity + 2);  // by room left
  for (const Part& part : parts) {
    places[1] += part.length / capacity;
    if (part.length % capacity != 0) ++places[capacity - part.length % capacity + 1];
  }
  std::partial_sum(places.begin(), places.end(), places.begin());
  std::vector<Part> sorted(places.back());
  for (Part part : parts) {
    for (; part.length >= capacity; part.start += capacity, part.length -= capacity)
      sorted[places[0]++] = {part.document, part.start, capacity};
    if (part.length != 0) sorted[places[capacity - part.length]++] = part;
  }
  return sorted;
}

}  // namespace

Bins pack_best_fit(std::span<const Part> parts, u32 capacity, u64 key) {
  const std::vector<Part> sorted = cut_and_sort(parts, capacity);
  std::vector<u32> bin_of(sorted.size());
  std::vector<u64> sizes;
  OpenBins open(capacity);
  for (u64 i = 0; i < sorted.size(); ++i) {
    u32 room = open.tightest(sorted[i].length);
    bin_of[i] = room != 0 ? open.take(room) : static_cast<u32>(sizes.size());
    if (room == 0) sizes.push_back(0);
    ++sizes[bin_of[i]];
    room = (room != 0 ? room : capacity) - sorted[i].length;
    if (room != 0) open.put(bin_of[i], room);
  }

  Bins bins{std::vector<Part>(sorted.size()), std::vector<u64>(sizes.size())};
  if (sizes.empty()) return bins;
  Bijection(key, sizes.size()).map(0, sizes.size(), 0, bins.starts.data());
  u64 filled = 0;
  for (u64& row : bins.starts) {  // Each bin's size gives way to where its next part goes.
    const u64 size = std::exchange(sizes[row], filled);
    row = std::exchange(filled, filled + size);
  }
  for (u64 i = 0; i < sorted.size(); ++i) bins.parts[sizes[bin_of[i]]++] = sorted[i];
  return bins;
}

}  // namespace corpuscat
