#pragma once

#include "catalog/tables.hpp"

namespace corpuscat {

// What a probe found, read back from a catalog.

/// All but `groups` and `has_loose_end`, which a catalog does not hold.
ShardFacts stored_facts(const FileTable& files, u64 file);
ShardDocuments stored_documents(const FileTable& files, u64 file, DocumentStore& store);

}  // namespace corpuscat
