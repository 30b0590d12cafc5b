#pragma once

#include "recipe/recipe.hpp"

namespace corpuscat {

/// Returns a corpus for each line of `prefix`, `weight prefix` or `weight prefix corpus`. Lines
/// that name the same corpus stay apart until `resolve`. Throws DataError with every bad line.
std::vector<CorpusRecipe> read_data_list(const std::string& path);

}  // namespace corpuscat
