#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "catalog/shard_paths.hpp"
#include "catalog/tables.hpp"
#include "corpuscat/catalog.hpp"
#include "storage/mapping.hpp"

namespace corpuscat {

/// A shard that is ready to be read: mapped, or open.
class OpenShard {
 public:
  OpenShard(File file, bool map);

  /// The shard's bytes in `range`. `scratch` may be used to hold them.
  const char* bytes(Range range, std::string& scratch) const;
  /// Asks the memory for the start of `range`, if the shard is mapped.
  void prefetch(Range range) const {
    for (u64 at = range.begin; mapping_ && at < least(range.end, range.begin + 1024); at += 64)
      __builtin_prefetch(mapping_->bytes().data() + at, 0, 2);
  }

 private:
  std::optional<File> file_;
  std::optional<Mapping> mapping_;
};

/// Opens shards on first use, and closes the least recently used. Thread-safe.
class ShardCache {
 public:
  ShardCache(const CatalogFile& catalog, const FileTable& files, const ReadOptions& options);

  /// Throws DataError if the shard is gone, or has another size than the catalog says.
  std::shared_ptr<const OpenShard> open(u64 file) const;

 private:
  using Recent = std::list<std::pair<u64, std::shared_ptr<const OpenShard>>>;

  ShardPaths paths_;
  const FileTable& files_;

  bool maps_;
  u64 limit_;
  mutable std::mutex mutex_;
  mutable Recent recent_;
  mutable std::unordered_map<u64, Recent::iterator> places_;
};

}  // namespace corpuscat
