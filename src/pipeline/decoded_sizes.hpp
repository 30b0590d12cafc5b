#pragma once

#include "scan/inventory.hpp"

// The Python reader decodes a Parquet row group, or a whole compressed file, to get any document of
// it. Such a part of a shard is a *unit*. All sizes here are in bytes, after decoding.
namespace corpuscat {

/// What the live shards of one corpus are to a reader.
struct DecodedSizes {
  double documents = 0;
  double bytes = 0;
  // The rest leave out the shards that are stored raw.
  double encoded_documents = 0;
  double encoded_bytes = 0;
  double unit = 0;  ///< This is the mean size of the unit that holds a random document.
  double largest_unit = 0;
  const Shard* example = nullptr;  ///< This is the first shard, or null if all are stored raw.
};

/// Returns an element for each corpus, or none at all if a cache of `cache_bytes` holds every unit.
///
/// The scan keeps no sizes of row groups, so this opens a few shards, and takes their neighbours to
/// be like them. The choice depends on the file table alone. Throws DataError if one is unreadable.
std::vector<DecodedSizes> decoded_sizes(const Inventory& inventory, u64 cache_bytes);

}  // namespace corpuscat
