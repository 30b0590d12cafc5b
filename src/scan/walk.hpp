#pragma once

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
  /// Collective.
  Walk(const Job& job, const std::vector<WalkRoot>& roots, const Meet& meet, ShardStore& store);

  /// Their probes may be unfinished, and their entries name a `Lead`.
  std::vector<Shard> shards;
  std::vector<Fault> faults;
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
  };

  void visit(const Stop& stop);
  void take(const Stop& stop, const Folder* folder, Entry& entry);
  void take_mosaic(const Stop& stop, Shard shard);
  void warn_of_lone_data();
  void follow(const Stop& stop, const Entry& link, const std::string& path);
  bool is_first_visit(const Stop& stop);
  std::string shown(u64 root, const std::string& path) const;

  const Job& job_;
  const std::vector<WalkRoot>& roots_;
  ShardStore& store_;
  Listings listings_;
  std::map<std::pair<u64, const Listing*>, std::pair<std::string, u64>> visits_;
  std::vector<std::string> lone_data_;
  std::vector<Stop> unlisted_;
  std::vector<Stop> past_links_;
};

}  // namespace corpuscat
