#pragma once

#include <map>
#include <unordered_map>

#include "scan/filter.hpp"
#include "scan/prober.hpp"

// The part of a scan that touches the file system. It works on real paths and follows no link to a
// folder, so it can list each folder once, whoever gets there. `Walk` gives the paths a meaning.
namespace corpuscat {

struct Entry {
  enum class Kind : u8 {
    kFolder,
    kLinkToFolder,
    kHiddenFolder,
    kShard,
    kMosaicShard,  ///< named by an index.json; the name may have folders
    kBadIndex,
    kLoneData,  ///< no index is beside it
    kStray,     ///< only those that fms-fsdp would take
    kBrokenLink
  };

  std::string name;
  Kind kind = Kind::kShard;
  std::string detail;  ///< a link's real target or why it is broken, or a Mosaic shard's entry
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

/// How a source looks at files.
struct Lens {
  Filter filter;
  u32 options = 0;
};

/// A source's interest in a folder: the crawl skips what no view's filter takes.
struct View {
  u64 lens = 0;
  std::string path;  ///< of the folder, as that source sees it

  void fields(auto& archive) { archive(lens, path); }
};

/// Collective. Lists the `roots`, by real path, and the folders below them that are not yet in
/// `listings`. Shards are probed as their names arrive.
void crawl(const Job& job, const std::map<std::string, std::vector<View>>& roots,
           const std::vector<Lens>& lenses, Prober& prober, Listings& listings);

}  // namespace corpuscat
