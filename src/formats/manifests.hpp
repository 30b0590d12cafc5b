#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace corpuscat {

/// A writer's own list of the files that make up its data. Earlier runs may have left others.
struct Manifest {
  /// What the manifest governs. Of that, the scan leaves out all that it does not list.
  enum class Scope : u8 {
    kFoldersBeside,  ///< It governs the folders in its own folder.
    kShardsBeside,   ///< It governs the shards with `ending` in its own folder.
    /// It governs the shards with `ending` at any depth, as in a table's partitions.
    kShardsBelow,
    kListedBelow,  ///< It governs the shards that a `FolderIndex` lists in a folder below.
  };

  Scope scope = Scope::kFoldersBeside;
  std::string ending;
  std::vector<std::string> paths;  ///< These are relative to the manifest's folder.
  /// If the manifest cannot be followed, this says why, and the other members mean nothing.
  std::string warning;
};

/// Returns whether a file or folder of this name may be a manifest.
bool may_be_manifest(std::string_view name);

/// Reads Hugging Face's `state.json` or `dataset_dict.json`, a table's log, or the manifest of a
/// tree that `corpuscat tokenize` wrote. Returns nothing for another tool's file of that name.
/// Throws DataError.
std::optional<Manifest> read_manifest(const std::string& path);

}  // namespace corpuscat
