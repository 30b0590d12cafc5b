#pragma once

#include "cluster/job.hpp"
#include "recipe/recipe.hpp"

namespace corpuscat {

struct Output {
  std::string path;
  bool durable = true;  ///< wait until the catalog is on disk
};

/// Collective. Writes the catalog of a resolved recipe. `device` is "auto", "cpu" or "cuda".
void build_catalog(const Job& job, const Recipe& recipe, const std::string& device,
                   const Output& output);

/// Collective. Writes a catalog with the file table alone.
void scan_to_catalog(const Job& job, const Recipe& recipe, const Output& output);

}  // namespace corpuscat
