#pragma once

#include "lineage/lineage.hpp"
#include "recipe/recipe.hpp"

namespace corpuscat {

/// Between `resolve_data` and `resolve_run`: makes a recipe one that continues `parent`. It takes
/// over the split and the tokenizer. Throws DataError if the two cannot go together.
void fit_to_parent(Recipe& recipe, const Parent& parent);

/// After `resolve_run`: sets the samples of a whole run without phases. A budget in tokens counts
/// what the run had before the cut, and the samples after the cut fill whole batches.
void settle_budget(Recipe& recipe, const Lineage& lineage);

}  // namespace corpuscat
