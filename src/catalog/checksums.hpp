#pragma once

#include <span>
#include <vector>

#include "catalog/format.hpp"

namespace corpuscat {

/// The id of a catalog with these arrays, whose blocks have these checksums, end to end.
std::string snapshot_id_of(std::span<const ArrayPlace> arrays, std::span<const u64> checksums);

/// The bytes before `end` that lie in no array: HDF5's own, and padding.
std::vector<Range> gaps_between(std::span<const ArrayPlace> arrays, u64 end);

}  // namespace corpuscat
