#pragma once

#include "scan/barren_folders.hpp"
#include "scan/conventions.hpp"
#include "scan/crawl.hpp"

namespace corpuscat {

/// A folder whose shards are wanted.
struct WalkRoot {
  Folder top;  ///< as the recipe has it
  std::string real;
  Lens lens;
};

/// Finds the shards below each root as a user would, following links. Every rank does the same on
/// the same listings, so what it finds, and under which name, does not depend on who listed what.
class Walk {
 public:
  /// Whether the catalog that is rebuilt has a shard at or below a path.
  using IsPinned = std::function<bool(const std::string&)>;

  /// Collective. Throws DataError if the ranks see different folders.
  Walk(const Job& job, const std::vector<WalkRoot>& roots, const Meet& meet, IsPinned is_pinned,
       ShardStore& store);

  /// Their probes may be unfinished, and their entries name a `Lead`.
  std::vector<Shard> shards;
  std::vector<Fault> faults;
  std::vector<Fault> missing;  ///< shards that a manifest lists
  u64 strays = 0;
  u64 filtered = 0;  ///< files and folders that a glob left out
  /// As in `Inventory`.
  std::vector<std::string> skipped;
  std::vector<std::string> folder_links;
  std::set<std::string> used_globs;

 private:
  struct Stop {
    u64 root;
    std::string path;
    std::string real;
    std::vector<std::string> left;  ///< the real folders that held the links on the way here
    u64 parent = BarrenFolders::kTop;
    Conventions::List* list = nullptr;
  };

  void visit(const Stop& stop);
  /// `stop` leads to the entry's folder, and has the `parent` and the `list` of what is in it.
  void take(const Stop& stop, const Folder* folder, Entry& entry);
  void take_mosaic(const Stop& stop, Shard shard);
  void warn_of_lone_data();
  /// Those that another rank may see otherwise than the one that listed them.
  std::set<std::string> doubtful_folders() const;
  void follow(const Stop& stop, const Entry& link, const std::string& path);
  bool is_first_visit(const Stop& stop);
  std::string shown(u64 root, const std::string& path) const;

  const Job& job_;
  const std::vector<WalkRoot>& roots_;
  IsPinned is_pinned_;
  ShardStore& store_;
  Conventions conventions_;
  BarrenFolders barren_;
  Listings listings_;
  std::map<std::pair<u64, const Listing*>, std::pair<std::string, u64>> visits_;
  std::vector<std::string> lone_data_;
  std::vector<std::string> links_;  ///< to folders, and broken ones
  std::vector<Stop> unlisted_;
  std::vector<Stop> past_links_;
};

}  // namespace corpuscat
