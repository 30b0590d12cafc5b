#pragma once

#include "catalog/tables.hpp"

namespace corpuscat {

/// The first sample of a split that has other tokens of other documents in the two catalogs, or
/// that only one has. `twins[f]` is the same for all rows of one shard: first those of `before`,
/// and then those of `after`.
std::optional<u64> first_parting(const CatalogFile& before, const CatalogFile& after,
                                 const std::string& split, const std::vector<u64>& twins,
                                 u64 threads);

}  // namespace corpuscat
