#pragma once

#include "lineage/changes.hpp"
#include "lineage/parent.hpp"

namespace corpuscat {

/// What a build takes from earlier catalogs. Each part is optional.
struct Lineage {
  const CatalogFile* reused = nullptr;   ///< its probes stand for shards that have not changed
  const CatalogFile* rebuilt = nullptr;  ///< the result must be this snapshot
  const Parent* parent = nullptr;
  /// Without a parent: the recipe is that of `reused`, so its exclusions stay in force.
  bool takes_reused_recipe = false;
  /// Where the data is now of the rebuilt catalog, or else the parent, or else the reused one.
  std::vector<std::string> moved_roots;
  bool accepts_changes = false;  ///< a hazard is only a warning
  /// A continued run's corpora are those of Megatron order: one for each shard.
  bool has_megatron_sources = false;
};

/// What `inherit` found.
struct Inheritance {
  /// For each shard, the parent's row that it matches exactly, or `kNoRow`. Empty without a parent.
  std::vector<u64> parent_rows;
  ShardChanges changes;
};

/// Collective. Fits the tables of a fresh scan to the earlier catalogs, and sets its exclusions.
/// Those that no list of the recipe names are spelled out in it, and its weights follow corpora
/// that were renamed. Throws DataError for each hazard that is not accepted.
Inheritance inherit(const Job& job, const Lineage& lineage, Recipe& recipe, Inventory& inventory);

}  // namespace corpuscat
