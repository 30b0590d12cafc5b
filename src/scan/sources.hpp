#pragma once

#include "cluster/job.hpp"
#include "recipe/recipe.hpp"
#include "scan/filter.hpp"

namespace corpuscat {

/// One source of the recipe, and what it turned out to be.
struct Site {
  const Source* source = nullptr;
  u64 mixture = 0;
  const CorpusRecipe* corpus = nullptr;  ///< null for a tree
  Filter filter;
  std::string real_folder;  ///< empty unless it is a folder
  std::string shard;        ///< empty unless it is one shard: its file, or its Megatron index
  ShardOptions options;
  u64 root = 0;
};

struct Sites {
  std::vector<Site> list;
  /// Each tree, and the deepest folder that holds all other sources.
  std::vector<std::string> roots;
  std::vector<Fault> faults;
};

/// Collective.
Sites find_sites(const Job& job, const Recipe& recipe);

}  // namespace corpuscat
