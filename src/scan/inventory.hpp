#pragma once

#include <optional>

#include "cluster/distributed_array.hpp"
#include "scan/shard_store.hpp"

namespace corpuscat {

struct Corpus {
  std::string name;
  u64 mixture = 0;
  std::optional<double> weight;
  Origin origin;
  Range shards;

  Range documents;
  u64 tokens = 0;
};

/// All that a scan found. Every rank has the same tables, and a share of the documents.
struct Inventory {
  std::unique_ptr<ShardStore> store;
  std::vector<std::string> roots;
  std::vector<Corpus> corpora;  ///< mixture after mixture
  std::vector<Shard> shards;    ///< corpus after corpus, and by path within each
  /// Where fms-fsdp's own walk would differ: the files that it would take and the folders, with a
  /// last slash, that were left out, and the links to folders.
  std::vector<std::string> skipped;
  std::vector<std::string> folder_links;
  std::vector<u64> excluded;  ///< documents, in order

  u64 documents = 0;
  u64 extents = 0;
  DistributedArray<u32> lengths;
  DistributedArray<u64> offsets;  ///< of the documents of shards that are not packed

  /// Sets the members that follow from the tables.
  void add_up();
  /// The numbers of the corpora of one mixture.
  Range corpora_of(u64 mixture) const;
  std::span<const Shard> shards_of(const Corpus& corpus) const {
    return std::span(shards).subspan(corpus.shards.begin, corpus.shards.size());
  }
  std::string_view column_of(const Shard& shard) const {
    return store->remark_of(*shard.probe).column;
  }
};

}  // namespace corpuscat
