#pragma once

#include "storage/file.hpp"

namespace corpuscat {

/// Throws DataError, with the remedy, if a file that has a shard's name is plainly something else:
/// a Git LFS pointer, a server's error page or a zip archive.
void refuse_impostor(const std::string& path, std::string_view start);
/// The same, and reads the first bytes itself.
void refuse_impostor(const File& file);

}  // namespace corpuscat
