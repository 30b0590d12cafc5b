#pragma once

#include <map>

#include "catalog/tables.hpp"
#include "cluster/job.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

inline constexpr u64 kNoRow = UINT64_MAX;

/// What a scanned shard is to a file of an earlier catalog.
struct Match {
  enum class Kind : u8 {
    kNew,
    kSame,       ///< it has the same documents, perhaps under another path
    kAppended,   ///< it begins with all of the file's documents
    kUnproven,   ///< its lengths say one of those two, but the file has no content sample
    kCopy,       ///< one of the first two, but another shard stands for the file already
    kRewritten,  ///< it has the file's path, and other documents
    kSimilar,    ///< there are signs that it was made from the file
  };

  u64 file = kNoRow;
  Kind kind = Kind::kNew;

  /// Whether the shard takes the file's place.
  bool follows() const {
    return kind == Kind::kSame || kind == Kind::kAppended || kind == Kind::kUnproven;
  }
};

/// What became of a file of an earlier catalog that no shard follows.
struct Leftover {
  std::string root;       ///< where it should be now: its tree may have moved
  u64 occupant = kNoRow;  ///< the scanned shard that has its path there
  bool is_there = false;  ///< a file of its size has that path, and is not known to be another
  bool is_overwritten = false;  ///< another file has that path
};

/// Which shards of a scan are the files of an earlier catalog. A file has several rows there if
/// several corpora have it, or had; the first stands for all, and likewise among the shards.
struct Matches {
  std::vector<u64> first_row;    ///< for each row of the catalog
  std::vector<u64> first_shard;  ///< for each shard
  /// The remaining members are set for those first ones only.
  std::vector<Match> of_shard;
  std::vector<u64> successor;                 ///< the shard that follows a file, or `kNoRow`
  std::vector<bool> was_live;                 ///< the file has a row that is not retired
  std::map<u64, Leftover> leftovers;          ///< by file; see `find_leftovers`
  std::vector<std::pair<u64, u64>> absorbed;  ///< see `find_absorbed`

  const Match& match_of(u64 shard) const { return of_shard[first_shard[shard]]; }
  u64 successor_of(u64 row) const { return successor[first_row[row]]; }
};

/// Collective. Paths are hints, and content decides. Where a shard may have been appended to, it is
/// opened again, to take its content sample at the size that it had.
Matches match_shards(const Job& job, const FileTable& files, const Inventory& inventory);

/// Whether `shard` seems to be the unchanged file, read with another column, type or end id.
bool is_read_differently(const FileTable& files, u64 file, const Inventory& inventory,
                         const Shard& shard);

}  // namespace corpuscat
