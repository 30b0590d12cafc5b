#pragma once

#include "scan/inventory.hpp"

// Signs that shards which read well hold the wrong data. Each message covers all shards of a corpus
// that show the sign, and names the first.
namespace corpuscat {

/// From their names: held-out data in train, labels beside tokens, shards of two runs, and gaps.
void warn_of_names(const Recipe& recipe, const Inventory& inventory,
                   std::vector<std::string>& warnings, bool plans_training = true);

/// Exclusions that name a path, and match nothing.
void warn_of_globs(const Recipe& recipe, const Inventory& inventory,
                   std::vector<std::string>& warnings);

/// From what their probes saw: foreign ids, no end id, ignored labels, and indices of sentences.
void warn_of_contents(const Recipe& recipe, const Inventory& inventory,
                      std::vector<std::string>& warnings);

/// From their counts: a shard that is several others joined.
void warn_of_merges(const Inventory& inventory, std::vector<std::string>& warnings);

}  // namespace corpuscat
