#pragma once

#include "base/journal.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// Adds the documents that the lists name to `inventory.excluded`. A shard is named by an absolute
/// path, or by one from the list's folder or from its root. Throws DataError for a bad line.
void exclude_documents(const std::vector<std::string>& lists, Inventory& inventory,
                       Journal& journal);

}  // namespace corpuscat
