#pragma once

#include <deque>
#include <unordered_map>

#include "base/arena.hpp"
#include "base/memory.hpp"
#include "base/paths.hpp"
#include "recipe/recipe.hpp"
#include "scan/entry.hpp"

namespace corpuscat {

/// A folder of shards, as one source reached it.
struct Folder {
  std::string path;  ///< whole
  u64 root = 0;
  u64 root_bytes = 0;
  const Source* source = nullptr;  ///< the part of the recipe that led to it
  u64 site = 0;
  u32 options = 0;
  u64 links = 0;  ///< to folders, on the way

  std::string_view below_root() const {
    return below(path, std::string_view(path).substr(0, root_bytes));
  }
  bool operator==(const Folder&) const = default;
};

/// The `first_segment` of a retired shard that only samples after a cut had used.
inline constexpr u32 kNoSegment = UINT32_MAX;

/// One way to a shard. Two that lead to the same file share a probe.
struct Shard {
  const Folder* folder = nullptr;
  Entry* entry = nullptr;  ///< names the file that holds the tokens, once the scan is over
  Probe* probe = nullptr;
  u64 first_document = 0;
  u64 first_extent = 0;
  u32 first_segment = 0;   ///< the first of train that could use it
  bool is_repeat = false;  ///< an earlier corpus has the same file
  bool may_be_another_name = false;
  bool retired = false;

  const ShardFacts& facts() const { return probe->facts; }
  /// Only the samples that a continued run keeps use it.
  bool is_retired() const { return retired; }
  /// Below its root.
  std::string path() const { return join(folder->below_root(), entry->name()); }
  std::string full_path() const { return join(folder->path, entry->name()); }
};

/// Owns what shards point to.
class ShardStore {
 public:
  explicit ShardStore(Memory& memory);

  /// Thread-safe. A name is cut at 65,535 bytes, which no file system or server would open.
  Entry* add(std::string_view name, Entry::Kind kind, std::string_view detail = "",
             const Probe& probe = {});
  /// Copies entries that lie end to end, as another rank sent them.
  void add_all(std::string_view bytes, std::vector<Entry*>& entries);
  const Folder* add(Folder folder);
  /// Gives `shard` another whole path, below the root of the folder `like`.
  void move(Shard& shard, const std::string& path, Folder like);

  const Remark& remark_of(const Probe& probe) const { return remarks[probe.holder][probe.remark]; }

  std::vector<std::vector<Remark>> remarks;             ///< of each rank
  std::unordered_map<const Entry*, std::string> etags;  ///< of remote shards

 private:
  Arena entries_;
  std::deque<Folder> folders_;
};

}  // namespace corpuscat
