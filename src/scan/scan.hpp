#pragma once

#include "cluster/job.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// Collective. Finds and probes all shards of a resolved recipe, which must outlive the result.
/// Throws DataError on every rank, with every bad shard and folder.
Inventory scan(const Job& job, const Recipe& recipe);

}  // namespace corpuscat
