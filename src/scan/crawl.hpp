#pragma once

#include <map>
#include <unordered_map>

#include "scan/filter.hpp"
#include "scan/prober.hpp"

// The part of a scan that touches the file system. It works on real paths and follows no link to a
// folder, so it can list each folder once, whoever gets there. `Walk` gives the paths a meaning.
namespace corpuscat {

struct Entry {
  enum class Kind : u8 { kFolder, kLinkToFolder, kShard, kLoneData, kBrokenLink };

  std::string name;
  Kind kind = Kind::kShard;
  std::string detail;  ///< a link's real target, or why it is broken
  Probe probe;

  void fields(auto& archive) { archive(name, kind, detail, probe); }
};

struct Listing {
  std::vector<Entry> entries;  ///< sorted by name
  u64 strays = 0;              ///< hidden names, and files of no known format
  int error = 0;

  void fields(auto& archive) { archive(entries, strays, error); }
};

/// All folders listed so far, by real path. It is the same on every rank.
using Listings = std::unordered_map<std::string, Listing>;

/// Someone's interest in a folder: the crawl skips what no view's filter takes.
struct View {
  u64 filter = 0;
  std::string path;  ///< of the folder, as that filter sees it

  void fields(auto& archive) { archive(filter, path); }
};

/// Collective. Lists the `roots`, by real path, and the folders below them that are not yet in
/// `listings`. Shards are probed as their names arrive.
void crawl(const Job& job, const std::map<std::string, std::vector<View>>& roots,
           const std::vector<Filter>& filters, Prober& prober, Listings& listings);

}  // namespace corpuscat
