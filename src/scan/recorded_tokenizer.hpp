#pragma once

#include "cluster/job.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// Collective. Compares what `corpuscat tokenize` recorded beside the shards with each other, and
/// with `declared`. Throws DataError for a mix of tokenizers, or an unfinished tree. With `adopts`,
/// `declared` gains each fact that it lacks and that is recorded for all shards.
void agree_on_tokenizer(const Job& job, const Inventory& inventory, bool adopts,
                        DeclaredTokenizer& declared);

}  // namespace corpuscat
