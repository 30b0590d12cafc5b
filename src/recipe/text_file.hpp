#pragma once

#include <string>

#include "base/types.hpp"

namespace corpuscat {

/// A file that a person wrote, without its byte order mark and with '\n' for every line end.
/// It may be a pipe. Throws DataError if it is not UTF-8 text, or is longer than `limit` bytes.
std::string read_text_file(const std::string& path, u64 limit);

/// The folder from which the relative paths in that file start.
std::string base_of(const std::string& path);

}  // namespace corpuscat
