#pragma once

#include "attributes/select.hpp"
#include "lineage/lineage.hpp"

// What a run takes of an earlier catalog's selection. It needs no attribute for that.
namespace corpuscat {

/// What a new selection must keep. `inherit` must have fitted the inventory.
InheritedSelection inherited_selection(const Lineage& lineage, const Recipe& recipe,
                                       const Inventory& inventory);

/// Collective. A rebuild has the selection of its catalog, and its splits if an attribute gave
/// them.
void restore_selection(const Job& job, const CatalogFile& rebuilt, const Recipe& recipe,
                       Inventory& inventory);

/// Collective. With `--split-by ATTRIBUTE`, the parent's documents stay in their splits, whatever
/// their attributes say now. Warns if that differs. `followed_rows` is as in `Inheritance`.
void keep_parent_splits(const Job& job, const Parent& parent, std::span<const u64> followed_rows,
                        const Recipe& recipe, Inventory& inventory);

/// Collective. Where several corpora have one shard, a changed filter may hand documents from one
/// to another. Each corpus has a past of its own, so this returns a hazard for each such shard.
std::vector<Fault> handover_hazards(const Job& job, const Parent& parent,
                                    std::span<const u64> followed_rows, const Inventory& inventory);

}  // namespace corpuscat
