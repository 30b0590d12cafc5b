#include "index/row_set.hpp"

#include <array>
#include <bit>

#include "index/keys.hpp"

namespace corpuscat {

RowSet::RowSet(Range optional) : optional_(optional), words_(ceil_div(optional.size(), 64)) {}

RowSet::RowSet(const LastWindow& window) : RowSet(window.rows) {
  std::array<u64, 1024> rows{};
  for (u64 at = 0; at < window.served; at += rows.size()) {
    const u64 count = least(rows.size(), window.served - at);
    Bijection(window.key, window.rows.size()).map(at, count, window.rows.begin, rows.data());
    for (u64 i = 0; i < count; ++i) insert(rows[i]);
  }
  count();
}

void RowSet::count() {
  u32 sum = 0;
  for (const u64 word : words_) counts_.push_back(std::exchange(sum, sum + std::popcount(word)));
}

u64 RowSet::find(u64 row, u64 flip) const {
  for (u64 at = row - optional_.begin; at < optional_.size(); at = (at / 64 + 1) * 64) {
    if (const u64 bits = (words_[at / 64] ^ flip) >> at % 64)
      return least(optional_.end, optional_.begin + at + std::countr_zero(bits));
  }
  return optional_.end;
}

Range RowSet::run_from(u64 row) const {
  const u64 first = row < optional_.begin ? row : find(row, 0);
  return {first, find(most(first, optional_.begin), UINT64_MAX)};
}

u64 RowSet::rows_before(u64 row) const {
  if (row < optional_.begin) return row;
  const u64 at = row - optional_.begin;
  return optional_.begin + counts_[at / 64] +
         std::popcount(words_[at / 64] & ((u64{1} << at % 64) - 1));
}

}  // namespace corpuscat
