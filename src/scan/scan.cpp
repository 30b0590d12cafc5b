#include "scan/scan.hpp"

#include <deque>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "scan/assemble.hpp"
#include "scan/notes.hpp"
#include "scan/settle.hpp"
#include "scan/walk.hpp"

namespace corpuscat {
namespace {

Fault as_reached(Fault fault, const std::string& path) {
  if (fault.path.starts_with('.')) fault.path.insert(0, path, 0, path.rfind('.'));
  return fault;
}

Inventory find_shards(const Job& job, const Recipe& recipe, Prober& prober) {
  const Sites sites = find_sites(job, recipe);
  std::vector<WalkRoot> folders;
  std::vector<const Site*> folder_sites;
  for (const Site& site : sites.list) {
    const u32 options = prober.number_of(site.options);
    if (site.real_folder.empty()) continue;
    folders.push_back({site.source->path, site.real_folder, {site.filter, options}});
    folder_sites.push_back(&site);
  }
  Walk walk(job, folders, prober);

  std::vector<Find> finds;
  std::vector<Sighting> sightings;
  std::deque<Probe> own_probes;
  const auto add = [&](const Site& site, Lead lead, u64 links, Probe* probe) {
    if (probe == nullptr || probe->options != lead.options ||
        probe->state == Probe::State::kUnseen) {
      // A Megatron shard that is already probed is found again by its identity.
      probe = &own_probes.emplace_back();
    }
    finds.push_back({&site, "", links, probe, lead.entry});
    sightings.push_back({std::move(lead), probe});
  };
  for (const Reached& shard : walk.shards) {
    const Site& site = *folder_sites[shard.root];
    Lead lead{join(site.source->path, shard.path), folders[shard.root].lens.options};
    if (shard.entry->kind == Entry::Kind::kMosaicShard) {
      lead = {absolute(lead.path), lead.options, &shard.entry->detail};
      if (!is_within(lead.path, sites.roots[site.root]) || shard.entry->name.starts_with('/') ||
          lead.path.find('\0') != std::string::npos) {
        walk.faults.push_back(
            {site.source->path, "",
             cat("an index.json here lists '", shard.entry->name, "', which is outside it")});
        continue;
      }
    }
    add(site, std::move(lead), shard.links, &shard.entry->probe);
  }
  for (const Site& site : sites.list) {
    if (site.shard.empty()) continue;
    if (site.filter.takes_shard(below(site.shard, sites.roots[site.root]))) {
      add(site, {site.shard, prober.number_of(site.options)}, 0, nullptr);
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
        faults.push_back(as_reached(fault, sighting.lead.path));
    }
    throw_if_any(std::move(faults));
    for (u64 i = 0; i < finds.size(); ++i) {
      finds[i].path =
          below(sightings[i].lead.data_path(*finds[i].probe), sites.roots[finds[i].site->root]);
    }
    inventory = assemble(recipe, sites, std::move(finds), job.journal);
  });
  std::ranges::move(walk.skipped, std::back_inserter(inventory.skipped));
  inventory.folder_links = std::move(walk.folder_links);
  note_choices(inventory, job.journal);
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
