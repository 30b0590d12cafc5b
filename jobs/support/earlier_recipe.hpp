#pragma once

#include "lineage/lineage.hpp"
#include "support/flags.hpp"

namespace corpuscat {

/// Returns the recipe of the parent or the reused catalog, made ready for `flags` to be laid over
/// it. Returns nothing if there is neither, or if the flags stand for a whole new recipe.
std::optional<Recipe> earlier_recipe(const Flags& flags, const Lineage& lineage, Journal& journal);

}  // namespace corpuscat
