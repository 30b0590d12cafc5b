#pragma once

#include <string>
#include <vector>

#include "cluster/job.hpp"

namespace corpuscat {

/// Collective. Returns the `index.json` of every folder below `root` that has or needs one, sorted.
/// Links to folders are not followed. Throws DataError if there is none, or if shards would be
/// lost.
std::vector<std::string> find_partitions(const Job& job, const std::string& root);

/// Collective. Returns the index files that `named` stands for, each once and in order. A name may
/// be the index's folder.
std::vector<std::string> name_partitions(const Job& job, const std::vector<std::string>& named);

}  // namespace corpuscat
