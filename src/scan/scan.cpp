#include "scan/scan.hpp"

#include <deque>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "scan/assemble.hpp"
#include "scan/difference.hpp"
#include "scan/notes.hpp"
#include "scan/settle.hpp"
#include "scan/stored_shard.hpp"
#include "scan/walk.hpp"
#include "storage/remote_names.hpp"

namespace corpuscat {
namespace {

Fault as_reached(Fault fault, const std::string& path) {
  if (fault.path.starts_with('.')) fault.path.insert(0, path, 0, path.rfind('.'));
  return fault;
}

/// Drops what `pinned` does not have, and adds a fault for each of its shards that is not as it
/// was.
void pin(const FileTable& pinned, std::vector<Sighting>& sightings, std::vector<Find>& finds,
         std::vector<Fault>& faults) {
  std::unordered_map<std::string, std::pair<u64, bool>> rows;
  for (u64 f = 0; f < pinned.size(); ++f) {
    if (!pinned.is_retired(f)) rows.try_emplace(pinned.full_path(f), f, false);
  }
  std::vector<Sighting> kept;
  for (u64 i = 0; i < sightings.size(); ++i) {
    const Probe& probe = *sightings[i].probe;
    const auto row = rows.find(sightings[i].lead.data_path(probe));
    if (row == rows.end()) continue;
    row->second.second = true;
    const std::string cause =
        probe.faults.empty() ? difference(pinned, row->second.first, probe.facts) : "";
    if (!cause.empty()) faults.push_back({row->first, "", cause});
    finds[kept.size()] = finds[i];
    kept.push_back(sightings[i]);
  }
  sightings = std::move(kept);
  finds.resize(sightings.size());
  for (const auto& [path, row] : rows) {
    if (!row.second) faults.push_back({path, "", "the shard is missing"});
  }
}

Inventory find_shards(const Job& job, const Recipe& recipe, Prober& prober,
                      const FileTable* pinned) {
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
  finds.reserve(walk.shards.size() + sites.list.size());
  sightings.reserve(finds.capacity());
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
  prober.end();
  if (const auto recalled = std::ranges::count_if(
          sightings, [](const Sighting& one) { return one.probe->is_recalled; }))
    job.journal.note(cat("took ", with_commas(recalled), " of ", counted(sightings.size(), "shard"),
                         " from an earlier scan"));

  Inventory inventory;
  fail_together(job.comm, [&] {
    std::vector<Fault> faults = sites.faults;
    faults.insert(faults.end(), walk.faults.begin(), walk.faults.end());
    if (pinned != nullptr) pin(*pinned, sightings, finds, faults);
    for (const Sighting& sighting : sightings) {
      for (const Fault& fault : sighting.probe->faults)
        faults.push_back(as_reached(fault, sighting.lead.path));
    }
    throw_if_any(std::move(faults));
    for (u64 i = 0; i < finds.size(); ++i) {
      finds[i].path =
          below(sightings[i].lead.data_path(*finds[i].probe), sites.roots[finds[i].site->root]);
    }
    sightings = std::vector<Sighting>();
    walk.shards = std::vector<Reached>();
    inventory = assemble(recipe, sites, std::move(finds), job.journal);
  });
  if (std::ranges::any_of(inventory.roots, is_remote)) {
    for (Shard& shard : inventory.shards) {
      if (is_remote(inventory.roots[shard.root]))
        shard.etag = status_of(inventory.full_path(shard)).etag;
    }
    forget_listings();
  }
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

/// A value for each document of some shards, and where to find them.
template <class T>
struct PerDocument {
  u64 total;
  u64 Shard::*first;
  std::span<T> ShardDocuments::*probed;
  void (*stored)(const FileTable&, u64, u64, std::span<T>);
};

/// Collective. Spreads the values evenly. Those that were probed come from the ranks that did so,
/// and each rank reads its part of the rest from their catalog.
template <class T>
DistributedArray<T> even_out(const Job& job, const Inventory& inventory, const Prober& prober,
                             const ScanOptions& options, const PerDocument<T>& values) {
  const auto& shards = inventory.shards;
  DistributedArray<T> array(job.comm, job.memory,
                            share(values.total, job.comm.rank(), job.comm.size()).size());
  std::vector<typename DistributedArray<T>::Run> runs;
  std::vector<std::pair<const Shard*, Range>> stored;
  for (u64 s = 0; s < shards.size(); ++s) {
    const Shard& shard = shards[s];
    const Range mine = array.mine().clip(
        {shard.*values.first, s + 1 < shards.size() ? shards[s + 1].*values.first : values.total});
    if (shard.retired_row || shard.reused_row) {
      if (!mine.empty()) stored.emplace_back(&shard, mine);
    } else if (shard.holder == job.comm.rank()) {
      runs.push_back({shard.*values.first, prober.documents(shard.slot).*values.probed});
    }
  }
  array.put(job.comm, job.threads, runs);
  fail_together(job.comm, [&] {
    parallel_for(job.threads, job.threads, [&](u64 thread) {
      const Range part = share(stored.size(), thread, job.threads);
      for (const auto& [shard, mine] : std::span(stored).subspan(part.begin, part.size())) {
        values.stored(shard->retired_row ? *options.parent : options.memo->files(),
                      shard->retired_row ? *shard->retired_row : *shard->reused_row,
                      mine.begin - shard->*values.first,
                      array.local().subspan(mine.begin - array.mine().begin, mine.size()));
      }
    });
  });
  return array;
}

}  // namespace

Inventory scan(const Job& job, const Recipe& recipe, const ScanOptions& options) {
  Prober prober(job, recipe.hashes, options.memo, options.checkpoint);
  Inventory inventory = find_shards(job, recipe, prober, options.pinned);
  if (options.arrange) fail_together(job.comm, [&] { options.arrange(inventory); });
  inventory.lengths = even_out<u32>(
      job, inventory, prober, options,
      {inventory.documents, &Shard::first_document, &ShardDocuments::lengths, stored_lengths});
  inventory.offsets = even_out<u64>(
      job, inventory, prober, options,
      {inventory.extents, &Shard::first_extent, &ShardDocuments::offsets, stored_offsets});
  return inventory;
}

}  // namespace corpuscat
