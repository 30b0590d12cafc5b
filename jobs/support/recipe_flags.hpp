#pragma once

#include "catalog/catalog_file.hpp"
#include "cluster/job.hpp"
#include "recipe/recipe.hpp"
#include "support/flags.hpp"

namespace corpuscat {

/// The flags that say which data to take.
void add_data_flags(Flags& flags);
/// The flags that say what to make of it.
void add_run_flags(Flags& flags);

/// Collective. The recipe at `path`, if there is one, with the flags laid over it and its data
/// resolved. `trees` are more values of `--data`. If nothing names data, it is the recipe of
/// `fallback`.
Recipe recipe_from(const Job& job, const Flags& flags, const std::string& path, const Words& trees,
                   const CatalogFile* fallback = nullptr);

}  // namespace corpuscat
