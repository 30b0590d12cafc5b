#pragma once

#include "lineage/matching.hpp"
#include "lineage/parent.hpp"

namespace corpuscat {

/// Rewrites the tables of a fresh scan so that the samples which a run keeps stay valid. The
/// parent's corpora come first, and in each its shards, in their old order. A row that no shard of
/// that corpus follows is retired. It also sets the inventory's split keys and growth.
/// Returns the match of each row of the new table.
std::vector<Match> inherit_shards(const Parent& parent, const Recipe& recipe,
                                  const Matches& matches, Inventory& inventory);

/// Inserts the documents of the inventory that `files` had excluded. `row_matches` has the match of
/// each shard.
void insert_inherited(const FileTable& files, const Matches& matches,
                      const std::vector<Match>& row_matches, const Inventory& inventory,
                      DistributedBitmap& documents);

}  // namespace corpuscat
