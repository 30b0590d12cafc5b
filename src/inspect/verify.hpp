#pragma once

#include "base/errors.hpp"
#include "catalog/catalog_file.hpp"
#include "cluster/job.hpp"

namespace corpuscat {

// Both functions are collective, and return all that is wrong, on every rank.

/// Checks the arrays whose names start with `prefix`. An empty one checks every byte of the file.
std::vector<Fault> verify_catalog(const Job& job, const CatalogFile& catalog,
                                  const std::string& prefix = "");

/// Probes each shard again. With `is_deep`, it also reads each whole. `roots` is as for
/// `ShardPaths`. A retired shard that differs is only a warning, unless kept validation reads it.
std::vector<Fault> verify_shards(const Job& job, const CatalogFile& catalog,
                                 const std::vector<std::string>& roots, bool is_deep);

}  // namespace corpuscat
