#pragma once

#include "base/journal.hpp"
#include "scan/listings.hpp"

namespace corpuscat {

/// Finds the folders that give no shard: an empty mount point, or data in a format that is not
/// read.
class BarrenFolders {
 public:
  static constexpr u64 kTop = UINT64_MAX;

  /// Returns the folder's number. `parent` is that of the folder above, or `kTop`.
  u64 add(u64 parent, std::string_view path, const Listing& listing);
  /// The folder has a shard, or something that gets a message of its own, or that a glob left out.
  void mark_fruitful(u64 folder);
  /// Names the highest of each group of them. The listings and paths must still be there.
  void warn(Journal& journal) const;

 private:
  struct Node {
    u64 parent;
    std::string_view path;
    const Listing* listing;
    bool is_fruitful = false;
  };

  std::vector<Node> nodes_;  ///< each after its parent
};

}  // namespace corpuscat
