#pragma once

#include "index/document_use.hpp"
#include "index/reading_progress.hpp"
#include "lineage/parent.hpp"

namespace corpuscat {

/// Collective. Fits the parent's progress at the cut to the data as it is now, of which train may
/// use `members`. A new shard is all unread, and so are appended documents. A shard that has moved
/// to another corpus brings its unread part along. `inherit` must have fitted the inventory.
ReadingProgress progress_at_cut(const Job& job, const Parent& parent, const Inventory& inventory,
                                const SplitRequest& train, const DistributedBitmap& members,
                                const DocumentUse& use, ReadingProgress of_parent);

}  // namespace corpuscat
