#include "scan/scan.hpp"

#include <deque>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "scan/assemble.hpp"
#include "scan/settle.hpp"
#include "scan/walk.hpp"

namespace corpuscat {
namespace {

/// A probe names the path that it opened. The user knows the file by the path that led to it.
Fault as_reached(Fault fault, const std::string& index_path) {
  if (fault.path.ends_with(".idx") || fault.path.ends_with(".bin")) {
    fault.path =
        index_path.substr(0, index_path.size() - 4) + fault.path.substr(fault.path.size() - 4);
  }
  return fault;
}

Inventory find_shards(const Job& job, const Recipe& recipe, Prober& prober) {
  const Sites sites = find_sites(job, recipe);
  std::vector<WalkRoot> folders;
  std::vector<const Site*> folder_sites;
  for (const Site& site : sites.list) {
    if (site.real_folder.empty()) continue;
    folders.push_back({site.source->path, site.real_folder, site.filter});
    folder_sites.push_back(&site);
  }
  Walk walk(job, folders, prober);

  std::vector<Find> finds;
  std::vector<Sighting> sightings;
  const auto add = [&](const Site& site, std::string path, u64 links, Probe& probe) {
    finds.push_back({&site, std::string(below(path, sites.roots[site.root])), links, &probe});
    sightings.push_back({std::move(path), &probe});
  };
  for (const Reached& shard : walk.shards) {
    add(*folder_sites[shard.root], join(folders[shard.root].path, shard.path), shard.links,
        *shard.probe);
  }
  std::deque<Probe> of_prefixes;
  for (const Site& site : sites.list) {
    if (!site.is_prefix) continue;
    std::string path = site.source->path + ".idx";
    if (site.filter.takes_shard(below(path, sites.roots[site.root]))) {
      add(site, std::move(path), 0, of_prefixes.emplace_back());
    } else {
      ++walk.filtered;
    }
  }
  settle(job, prober, sightings);

  Inventory inventory;
  fail_together(job.comm, [&] {
    std::vector<Fault> faults = sites.faults;
    faults.insert(faults.end(), walk.faults.begin(), walk.faults.end());
    for (const Sighting& sighting : sightings) {
      for (const Fault& fault : sighting.probe->faults)
        faults.push_back(as_reached(fault, sighting.path));
    }
    throw_if_any(std::move(faults));
    inventory = assemble(recipe, sites, std::move(finds), job.journal);
  });
  if (walk.strays != 0)
    job.journal.note(cat("skipped ", counted(walk.strays, "hidden or stray file")));
  if (std::ranges::any_of(sites.list, [](const Site& site) { return !site.filter.is_empty(); })) {
    job.journal.note(cat("globs left out ", counted(walk.filtered, "shard"),
                         walk.filtered == 1 ? " or folder" : " or folders"));
  }
  return inventory;
}

/// Collective. Moves a value for each document from the ranks that probed it to an even spread.
template <class T>
DistributedArray<T> even_out(const Job& job, const Inventory& inventory, const Prober& prober,
                             u64 total, u64 Shard::*first, std::span<T> ShardDocuments::*values) {
  DistributedArray<T> array(job.comm, job.memory,
                            share(total, job.comm.rank(), job.comm.size()).size());
  std::vector<typename DistributedArray<T>::Run> runs;
  for (const Shard& shard : inventory.shards) {
    if (shard.holder == job.comm.rank())
      runs.push_back({shard.*first, prober.documents(shard.slot).*values});
  }
  array.put(job.comm, job.threads, runs);
  return array;
}

}  // namespace

Inventory scan(const Job& job, const Recipe& recipe) {
  Prober prober(job);
  Inventory inventory = find_shards(job, recipe, prober);
  inventory.lengths = even_out(job, inventory, prober, inventory.documents, &Shard::first_document,
                               &ShardDocuments::lengths);
  inventory.offsets = even_out(job, inventory, prober, inventory.extents, &Shard::first_extent,
                               &ShardDocuments::offsets);
  return inventory;
}

}  // namespace corpuscat
