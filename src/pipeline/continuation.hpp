#pragma once

#include "plan/parent.hpp"
#include "recipe/recipe.hpp"

namespace corpuscat {

/// The recipe that a catalog holds, not yet resolved.
Recipe stored_recipe(const CatalogFile& catalog);

/// Between `resolve_data` and `resolve_run`: makes a recipe one that continues `parent`. It takes
/// over the split and the tokenizer, and turns a budget in tokens into samples. Throws DataError if
/// the two cannot go together.
void fit_to_parent(Recipe& recipe, const Parent& parent);

}  // namespace corpuscat
