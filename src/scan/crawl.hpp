#pragma once

#include <map>

#include "scan/filter.hpp"
#include "scan/listings.hpp"
#include "scan/prober.hpp"

// The part of a scan that touches the file system. It works on real paths and follows no link to a
// folder, so it can list each folder once, whoever gets there. `Walk` gives the paths a meaning.
namespace corpuscat {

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

/// As `Prober::meet`.
using Meet = std::function<Probe(const Lead&, bool)>;

/// Collective. Lists the `roots`, by real path, and the folders below them that are not yet in
/// `listings`. Shards are met as their names arrive.
void crawl(const Job& job, const std::map<std::string, std::vector<View>>& roots,
           const std::vector<Lens>& lenses, const Meet& meet, ShardStore& store,
           Listings& listings);

}  // namespace corpuscat
