#pragma once

#include "catalog/tables.hpp"

namespace corpuscat {

/// Says how a shard with these facts differs from a catalog's row. The text is empty if it does
/// not.
std::string difference(const FileTable& files, u64 file, const ShardFacts& found);

/// Does the same for the shard's size alone.
std::string size_difference(const FileTable& files, u64 file, u64 bytes);

}  // namespace corpuscat
