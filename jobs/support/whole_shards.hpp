#pragma once

#include "base/journal.hpp"
#include "catalog/array_names.hpp"
#include "catalog/catalog_file.hpp"

namespace corpuscat {

/// Another tool's index lists whole shards. Warns if the catalog leaves documents out of those.
inline void warn_of_whole_shards(const CatalogFile& catalog, Journal& journal) {
  if (catalog.has(arrays::kDocumentsExcluded) || catalog.has(arrays::kLocationSelection))
    journal.warn("whole shards",
                 "this lists whole shards, so its reader ignores the catalog's excluded documents, "
                 "where, repeat and group_by");
}

}  // namespace corpuscat
