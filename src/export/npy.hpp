#pragma once

#include <functional>
#include <span>
#include <vector>

#include "storage/draft.hpp"

namespace corpuscat {

/// Returns the header that `numpy.save` writes. `columns` is zero for a flat array.
std::string npy_header(bool is_signed, u64 width, u64 rows, u64 columns);

/// Writes a `.npy` file and publishes it. `fill(rows, out)` gives the values of some rows.
template <class T>
void write_npy(const std::string& path, u64 rows, u64 columns,
               const std::function<void(Range, T*)>& fill) {
  constexpr u64 kBatch = u64{1} << 15;
  Draft draft(path);
  const std::string header = npy_header(std::is_signed_v<T>, sizeof(T), rows, columns);
  const u64 row_bytes = sizeof(T) * most(columns, 1);
  std::vector<T> values(least(rows, kBatch) * most(columns, 1));
  draft.file().write(0, header);
  for (u64 at = 0; at < rows; at += kBatch) {
    const Range batch{at, least(rows, at + kBatch)};
    fill(batch, values.data());
    draft.file().write(header.size() + at * row_bytes, values.data(), batch.size() * row_bytes);
  }
  draft.publish(false);
}

}  // namespace corpuscat
