#pragma once

#include "catalog/tables.hpp"

namespace corpuscat {

// What a probe found, read back from a catalog.

/// All but `groups`, `longest` and what looks wrong, which a catalog does not hold.
ShardFacts stored_facts(const FileTable& files, u64 file);
u32 stored_longest(const FileTable& files, u64 file);

/// `general` with the column and the token type that the file was read with.
ShardOptions stored_options(const FileTable& files, u64 file, const ShardOptions& general);

// Both fill `into` for the file's documents from number `first` on.
void stored_lengths(const FileTable& files, u64 file, u64 first, std::span<u32> into);
void stored_offsets(const FileTable& files, u64 file, u64 first, std::span<u64> into);

}  // namespace corpuscat
