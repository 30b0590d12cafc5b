#pragma once

#include "formats/shard.hpp"
#include "storage/file.hpp"

namespace corpuscat {

/// Reads a Megatron `.idx` and checks it against the size of its `.bin`, which is not opened.
/// A *document* here is what Megatron calls a sequence. Throws DataError.
ShardFacts probe_megatron(const File& index, const std::string& data_path, u64 data_bytes,
                          DocumentStore& store, ShardDocuments& documents);

}  // namespace corpuscat
