#pragma once

#include "scan/inventory.hpp"
#include "scan/sources.hpp"

namespace corpuscat {

/// Sorts the inventory's shards, which are all good, into corpora, and drops those that one corpus
/// or one mixture's trees reached twice. Throws DataError if a source gave nothing.
void assemble(const Recipe& recipe, const ResolvedSources& sources, Inventory& inventory,
              Journal& journal);

}  // namespace corpuscat
