#pragma once

#include "base/journal.hpp"
#include "recipe/recipe.hpp"

namespace corpuscat {

/// The data of flags, `given`, takes the place of the recipe's data for the same splits.
void replace_data(Recipe& recipe, std::vector<Mixture> given);

/// The same for a catalog's recipe, of which all else must stay. The weights of the corpora that
/// are replaced go on under their names, unless `given` has weights. Throws DataError for a corpus
/// whose other settings would be lost.
void replace_stored_data(Recipe& recipe, std::vector<Mixture> given, Journal& journal);

}  // namespace corpuscat
