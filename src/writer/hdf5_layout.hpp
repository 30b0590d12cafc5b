#pragma once

#include <span>

#include "catalog/format.hpp"

namespace corpuscat {

/// Makes `path` an HDF5 file with room for each array, and sets their offsets. No array is written.
/// Errors name `shown_as`.
void lay_out_hdf5(const std::string& path, const std::string& shown_as,
                  std::span<ArrayPlace> arrays);

std::string hdf5_version();

}  // namespace corpuscat
