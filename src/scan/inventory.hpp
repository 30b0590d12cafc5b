#pragma once

#include <optional>

#include "cluster/distributed_array.hpp"
#include "formats/shard.hpp"
#include "recipe/recipe.hpp"

namespace corpuscat {

struct Shard {
  std::string path;  ///< of the file that holds the tokens, below its root
  u64 root = 0;
  ShardFacts facts;
  const Source* source = nullptr;  ///< the part of the recipe that led to it
  bool is_repeat = false;          ///< an earlier corpus has the same file
  u32 holder = 0;                  ///< the rank that probed it
  u32 slot = 0;
  std::string column;
  std::string entry;  ///< a Mosaic shard's, from its index

  std::string etag;  ///< of a remote shard
  u64 stamp = 0;
  std::optional<u64> reused_row;  ///< as in `Probed`
  /// Set if only the samples that a continued run keeps use it: its row in the parent catalog.
  std::optional<u64> retired_row;
  u64 first_segment = 0;  ///< the first of train that could use it
  u64 first_document = 0;
  u64 first_extent = 0;
};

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
  std::string full_path(const Shard& shard) const;
};

}  // namespace corpuscat
