#pragma once

#include <unordered_map>

#include "base/journal.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// Paths that shards had in an earlier catalog, each with the rows that those shards have now.
using FormerNames = std::unordered_map<std::string, std::vector<const Shard*>>;

/// Inserts the documents that a recipe's lists name. A list names a shard by an absolute path, or
/// by one from its own folder or from the shard's root. Throws DataError for each bad line.
void insert_listed(const Recipe& recipe, const Inventory& inventory, const FormerNames& former,
                   Journal& journal, DistributedBitmap& documents);

/// Does the same for those that the recipe spells out itself. A shard that is missing there gets a
/// warning, as a stored recipe also keeps the exclusions of retired shards.
void insert_spelled(const Recipe& recipe, const Inventory& inventory, const FormerNames& former,
                    Journal& journal, DistributedBitmap& documents);

/// Collective. Returns documents as a recipe would spell them, by shard and range.
std::vector<ExcludedDocuments> spell_documents(const Communicator& comm, const Inventory& inventory,
                                               const DistributedBitmap& documents);

}  // namespace corpuscat
