#pragma once

#include "lineage/matching.hpp"
#include "lineage/parent.hpp"

namespace corpuscat {

/// Warns of changes to shards that are allowed, but may not be meant or cannot be proven harmless.
/// `earlier` is the recipe of `files`. The other arguments are as for `shard_hazards`.
void warn_of_shard_changes(const FileTable& files, const Recipe& earlier, const Parent* parent,
                           const Recipe& recipe, const Inventory& inventory, const Matches& matches,
                           Journal& journal);

}  // namespace corpuscat
