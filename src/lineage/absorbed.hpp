#pragma once

#include "lineage/matching.hpp"

namespace corpuscat {

/// Collective. Finds files whose documents were appended to a shard, as compaction does it. A file
/// is known by its first lengths and its first tokens. Each result is a shard and such a file.
std::vector<std::pair<u64, u64>> find_absorbed(const Job& job, const FileTable& files,
                                               const Inventory& inventory, const Matches& matches);

}  // namespace corpuscat
