#pragma once

#include <unordered_map>

#include "cluster/job.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// A file whose rows describe the documents of one shard.
struct SideFile {
  std::string path;
  /// The side files of all shards that have the same attributes are one *set*. It is named after
  /// their first folder and the ending of their names, where those do not mirror the shards.
  std::string set;
};

/// A tree of side files that mirrors shards. docs/attributes.md says how they are matched.
class SideTree {
 public:
  /// Collective. `path` is a folder, or one side file. `shards` are the numbers of those that it
  /// may mirror. Throws DataError if it mirrors none, or if a file could be that of two.
  SideTree(const Job& job, std::string path, const Inventory& inventory,
           std::span<const u64> shards);

  const std::string& path() const { return path_; }
  std::span<const SideFile> files_of(u64 shard) const;

 private:
  std::string path_;
  std::unordered_map<u64, std::vector<SideFile>> files_;
};

}  // namespace corpuscat
