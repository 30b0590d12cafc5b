#include "catalog/checksums.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "catalog/array_names.hpp"

namespace corpuscat {

std::string snapshot_id_of(std::span<const ArrayPlace> arrays, std::span<const u64> checksums) {
  Hasher hasher;
  for (const ArrayPlace& array : arrays) {
    const auto own = checksums.first(ceil_div(array.bytes(), kChecksumBlockBytes));
    checksums = checksums.subspan(own.size());
    if (array.name.starts_with(arrays::kLocationGroup)) continue;
    hasher.add(array.name + '\0' + array.type + '\0');
    hasher.add(array.count);
    hasher.add(own.data(), own.size_bytes());
  }
  return hasher.hex128();
}

std::vector<Range> gaps_between(std::span<const ArrayPlace> arrays, u64 end) {
  std::vector<Range> taken = {{end, end}};
  for (const ArrayPlace& array : arrays) {
    if (array.count != 0) taken.push_back({array.offset, array.offset + array.bytes()});
  }
  std::ranges::sort(taken, {}, &Range::begin);
  std::vector<Range> gaps;
  u64 at = 0;
  for (const Range range : taken) {
    if (range.begin > at) gaps.push_back({at, range.begin});
    at = range.end;
  }
  return gaps;
}

}  // namespace corpuscat
