#include "index/best_fit.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "index/keys.hpp"

namespace corpuscat::testing {
namespace {

/// Each piece is a document, its first token and its length.
using Bin = std::vector<std::array<u64, 3>>;

std::vector<Bin> bins_of(const Bins& packed) {
  std::vector<Bin> bins(packed.starts.size());
  for (u64 b = 0; b < bins.size(); ++b) {
    const u64 end = b + 1 < bins.size() ? packed.starts[b + 1] : packed.parts.size();
    for (u64 i = packed.starts[b]; i < end; ++i)
      bins[b].push_back({packed.parts[i].document, packed.parts[i].start, packed.parts[i].length});
  }
  return bins;
}

/// Packs whole documents of these lengths, and sorts the bins to undo their permutation.
std::vector<Bin> sorted_bins(const std::vector<u32>& lengths, u32 capacity) {
  std::vector<Part> parts;
  for (const u32 length : lengths) parts.push_back({parts.size(), 0, length});
  std::vector<Bin> bins = bins_of(pack_best_fit(parts, capacity, 1));
  std::ranges::sort(bins);
  return bins;
}

/// The three steps of "Best-fit" in docs/order.md, in plain loops.
std::vector<Bin> plain_best_fit(const std::vector<Part>& parts, u64 capacity, u64 key) {
  Bin pieces;
  for (const Part& part : parts) {
    for (u64 at = part.start; at < part.end(); at += capacity)
      pieces.push_back({part.document, at, least(capacity, part.end() - at)});
  }
  std::stable_sort(pieces.begin(), pieces.end(),
                   [](const auto& a, const auto& b) { return a[2] > b[2]; });
  std::vector<Bin> bins;
  std::vector<u64> room;
  std::vector<u64> last_used;
  for (u64 i = 0; i < pieces.size(); ++i) {
    u64 best = bins.size();
    for (u64 b = 0; b < bins.size(); ++b) {
      if (room[b] < pieces[i][2]) continue;
      if (best == bins.size() || room[b] < room[best] ||
          (room[b] == room[best] && last_used[b] > last_used[best]))
        best = b;
    }
    if (best == bins.size()) {
      bins.emplace_back();
      room.push_back(capacity);
      last_used.push_back(0);
    }
    bins[best].push_back(pieces[i]);
    room[best] -= pieces[i][2];
    last_used[best] = i;
  }
  std::vector<Bin> rows;
  for (u64 row = 0; row < bins.size(); ++row) {
    u64 bin = 0;
    Bijection(key, bins.size()).map(row, 1, 0, &bin);
    rows.push_back(bins[bin]);
  }
  return rows;
}

TEST(BestFit, MakesNoBinWithoutTokens) {
  EXPECT_TRUE(sorted_bins({}, 8).empty());
  EXPECT_TRUE(sorted_bins({0, 0}, 8).empty());
}

TEST(BestFit, TakesTheTightestBinAndNotTheFirst) {
  // The 7 leaves room for 3, and the 5 and the 4 leave room for 1. First fit would put the 1 with
  // the 7.
  const std::vector<Bin> expected = {{{1, 0, 7}}, {{3, 0, 5}, {2, 0, 4}, {0, 0, 1}}};
  EXPECT_EQ(sorted_bins({1, 7, 4, 5}, 10), expected);
}

TEST(BestFit, BreaksATieForTheBinThatTookAPieceLast) {
  const std::vector<Bin> expected = {{{0, 0, 6}}, {{1, 0, 6}, {2, 0, 3}}};
  EXPECT_EQ(sorted_bins({6, 6, 3}, 10), expected);
}

TEST(BestFit, CutsOnlyWhatIsLongerThanABin) {
  const std::vector<Bin> expected = {
      {{0, 0, 8}}, {{1, 0, 8}}, {{1, 8, 8}}, {{2, 0, 5}, {1, 16, 3}}};
  EXPECT_EQ(sorted_bins({8, 19, 5}, 8), expected);
}

TEST(BestFit, CutsTheRestOfADocumentFromWhereItStarts) {
  // The part ends at the largest length that a document can have.
  const std::vector<Part> parts = {{u64{1} << 40, UINT32_MAX - 6, 6}};
  std::vector<Bin> bins = bins_of(pack_best_fit(parts, 4, 1));
  std::ranges::sort(bins);
  const std::vector<Bin> expected = {{{u64{1} << 40, UINT32_MAX - 6, 4}},
                                     {{u64{1} << 40, UINT32_MAX - 2, 2}}};
  EXPECT_EQ(bins, expected);
}

TEST(BestFit, AgreesWithThePlainRule) {
  // The open bins are indexed by words of 64 bits, and by words of 64 such words.
  std::mt19937_64 random(13);
  for (const u32 capacity : {1, 2, 7, 63, 64, 65, 129, 4095, 4096, 4097, 20'000}) {
    for (u64 round = 0; round < 20; ++round) {
      const u64 longest = 1 + random() % (3 * capacity);
      std::vector<Part> parts(random() % 200);
      for (u64 d = 0; d < parts.size(); ++d)
        parts[d] = {d, static_cast<u32>(random() % 5), static_cast<u32>(random() % (longest + 1))};
      const u64 key = random();
      ASSERT_EQ(bins_of(pack_best_fit(parts, capacity, key)), plain_best_fit(parts, capacity, key))
          << "capacity " << capacity << ", round " << round;
    }
  }
}

}  // namespace
}  // namespace corpuscat::testing
