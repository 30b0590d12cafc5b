#pragma once

#include "scan/inventory.hpp"
#include "scan/prober.hpp"
#include "scan/sources.hpp"

namespace corpuscat {

/// A good shard that a site led to.
struct Find {
  const Site* site = nullptr;
  std::string path;  ///< of its data, below the site's root
  u64 links = 0;     ///< to folders, on the way
  const Probe* probe = nullptr;
  const std::string* entry = nullptr;
};

/// Sorts finds into corpora, and drops those that one corpus or one mixture's trees reached twice.
/// Returns the tables of an inventory. Throws DataError if a source gave nothing.
Inventory assemble(const Recipe& recipe, const Sites& sites, std::vector<Find> finds,
                   Journal& journal);

}  // namespace corpuscat
