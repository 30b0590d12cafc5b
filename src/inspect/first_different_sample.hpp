#pragma once

#include "catalog/tables.hpp"

namespace corpuscat {

/// Returns the first sample of a split that is not made of the same pieces of the same documents in
/// both catalogs, or that only one of them has. `shard_ids` has a number for each row of the file
/// table of `before`, and then for each of `after`. All rows of one shard have the same number.
std::optional<u64> first_different_sample(const CatalogFile& before, const CatalogFile& after,
                                          const std::string& split,
                                          const std::vector<u64>& shard_ids, u64 threads);

}  // namespace corpuscat
