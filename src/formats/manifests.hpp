#pragma once

#include <optional>
#include <string>
#include <vector>

namespace corpuscat {

/// A writer's own list of the files that make up its data. Earlier runs may have left others.
struct Manifest {
  /// Of the files that it answers for, at any depth. "/" stands for the folders beside it.
  std::string ending;
  std::vector<std::string> paths;  ///< from its folder
  std::string doubt;               ///< why it cannot be followed, if so; the rest is then empty
};

/// Whether a file or folder of this name may be a manifest.
bool may_be_manifest(std::string_view name);

/// Reads Hugging Face's `state.json` or `dataset_dict.json`, or a table's log. Returns nothing for
/// another tool's file of that name. Throws DataError.
std::optional<Manifest> read_manifest(const std::string& path);

}  // namespace corpuscat
