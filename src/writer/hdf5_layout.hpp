#pragma once

#include <span>

#include "catalog/format.hpp"

namespace corpuscat {

/// Makes `path` an HDF5 file with room for each array, and sets their offsets. No array is written.
/// Errors name `shown_as`.
///
/// Each aligned array leaves a gap, and HDF5 searches all gaps for each new array, which takes
/// quadratic time. With `reopens`, the file is closed now and then, so that HDF5 forgets the gaps.
void lay_out_hdf5(const std::string& path, const std::string& shown_as,
                  std::span<ArrayPlace> arrays, bool reopens);

std::string hdf5_version();

}  // namespace corpuscat
