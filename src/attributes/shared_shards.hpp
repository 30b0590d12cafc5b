#pragma once

#include "cluster/job.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// Collective. Several corpora may have one shard, and each select other documents of it. Warns of
/// each shard of which two select the same. The inventory's selection must have `copies`.
void warn_of_shared_documents(const Job& job, const Inventory& inventory);

}  // namespace corpuscat
