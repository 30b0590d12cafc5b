#pragma once

#include <unordered_map>

#include "cluster/job.hpp"
#include "scan/shard_store.hpp"

namespace corpuscat {

struct Listing {
  std::vector<Entry*> entries;  ///< sorted by name
  u64 strays = 0;               ///< hidden names, and files of no known format
  int error = 0;
  std::vector<std::string> kinds;  ///< the first few endings of those files, sorted

  void add_kind(std::string_view kind);
};

/// All folders listed so far, by real path. It is the same on every rank.
using Listings = std::unordered_map<std::string, Listing>;

void merge(Listing& whole, const Listing& part);

/// Collective. Adds what the other ranks found to what this one did, and sorts each listing.
void complete(const Job& job, ShardStore& store, Listings& found);

}  // namespace corpuscat
