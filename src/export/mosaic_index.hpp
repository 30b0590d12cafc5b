#pragma once

#include "catalog/catalog_file.hpp"

namespace corpuscat {

/// Returns an `index.json` for the catalog's Mosaic shards, corpus after corpus, to lie in
/// `folder`. Throws DataError if there is no such shard, or if their columns differ.
std::string mosaic_index(const CatalogFile& catalog, const std::string& folder);

}  // namespace corpuscat
