#pragma once

#include <string>
#include <vector>

#include "cluster/job.hpp"

namespace corpuscat {

inline constexpr std::string_view kIndexStart = R"({"version": 2, "shards": [)";
inline constexpr std::string_view kIndexEnd = "]}";

/// Returns the relative path from the folder `from` to files in `to`, escaped for a JSON string.
/// Both are absolute.
std::string basename_prefix(const std::string& from, const std::string& to);

/// Collective. Writes `folder`/index.json from the `indices`, by absolute paths, and returns its
/// number of shards. A shard that an index has from a partition that is also given counts once.
u64 merge_indices(const Job& job, const std::vector<std::string>& indices,
                  const std::string& folder);

}  // namespace corpuscat
