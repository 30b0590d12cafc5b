#pragma once

#include "catalog/tables.hpp"

namespace corpuscat {

/// How a shard with these facts differs from a catalog's row, or nothing.
std::string difference(const FileTable& files, u64 file, const ShardFacts& found);

/// The same for its size alone.
std::string size_difference(const FileTable& files, u64 file, u64 bytes);

}  // namespace corpuscat
