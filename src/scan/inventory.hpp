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

/// A shard of a continued run had fewer documents before it was appended to.
struct Growth {
  u64 shard = 0;
  u64 documents = 0;  ///< before
  u64 segment = 0;    ///< the first of train that could use the others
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
  std::set<std::string> used_globs;   ///< those that excluded a shard or a folder
  std::vector<u64> excluded;          ///< documents, in order
  std::vector<ShardOptions> options;  ///< by `Folder::options`
  /// For each shard of a continued run, what its split was first drawn from. Empty if that is what
  /// `default_split_key` gives for each.
  std::vector<u64> split_keys;
  std::vector<Growth> growth;  ///< by shard, then by segment
  /// The content samples of shards that a continued run once held out, and no longer has. Sorted.
  std::vector<u64> once_held_out;

  u64 documents = 0;
  u64 extents = 0;
  DistributedArray<u32> lengths;
  DistributedArray<u64> offsets;  ///< of the documents of shards that are not packed
  DistributedArray<u8> splits;    ///< of each document, if its content decides; else empty

  /// Sets the members that follow from the tables.
  void add_up();
  /// Those of live shards, with each shard counted once.
  u64 excluded_documents() const;
  /// The shard that holds a document.
  const Shard& shard_of(u64 document) const {
    return std::ranges::upper_bound(shards, document, {}, &Shard::first_document)[-1];
  }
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
