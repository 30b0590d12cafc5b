#pragma once

#include <string>

#include "base/types.hpp"

namespace corpuscat {

/// The most bytes in a list of data or of exclusions.
constexpr u64 kLongestList = u64{1} << 30;
/// The most faults that are reported for one file.
constexpr u64 kMostFaults = 100;

/// Reads a file that a person wrote, without its byte order mark and with '\n' for every line end.
/// It may be a pipe. Throws DataError if it is not UTF-8 text, or is longer than `limit` bytes.
std::string read_text_file(const std::string& path, u64 limit);

/// Returns the folder from which the relative paths in that file start.
std::string base_of(const std::string& path);

}  // namespace corpuscat
