#include "scan/scan.hpp"

#include "base/paths.hpp"
#include "base/text.hpp"
#include "scan/assemble.hpp"
#include "scan/difference.hpp"
#include "scan/notes.hpp"
#include "scan/settle.hpp"
#include "scan/stored_shard.hpp"
#include "scan/views.hpp"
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
void pin(const FileTable& pinned, std::vector<Shard>& shards, std::vector<Fault>& faults) {
  std::unordered_map<std::string, std::pair<u64, bool>> rows;
  for (u64 f = 0; f < pinned.size(); ++f) {
    if (!pinned.is_retired(f)) rows.try_emplace(pinned.full_path(f), f, false);
  }
  std::erase_if(shards, [&](const Shard& shard) {
    const auto row = rows.find(lead_of(shard).data_path(*shard.probe));
    if (row == rows.end()) return true;
    row->second.second = true;
    const std::string cause = shard.probe->state == Probe::State::kBad
                                  ? ""
                                  : difference(pinned, row->second.first, shard.facts());
    if (!cause.empty()) faults.push_back({row->first, "", cause});
    return false;
  });
  for (const auto& [path, row] : rows) {
    if (!row.second) faults.push_back({path, "", "the shard is missing"});
  }
}

/// Whether `pinned` has a shard at or below a path. Its paths are sorted on the first call.
Walk::IsPinned pinned_paths(const FileTable* pinned) {
  return [pinned, paths = std::set<std::string>()](const std::string& path) mutable {
    for (u64 f = 0, count = pinned != nullptr && paths.empty() ? pinned->size() : 0; f < count;
         ++f) {
      if (!pinned->is_retired(f)) paths.insert(pinned->full_path(f) + '/');
    }
    const auto found = paths.lower_bound(path + '/');
    return found != paths.end() && found->starts_with(path + '/');
  };
}

/// The folders in which a rank that lacks a mount would have met these faults.
std::set<std::string> folders_of(const Sites& sites, const std::vector<Fault>& faults) {
  std::set<std::string> folders;
  for (const Site& site : sites.list) {
    if (site.real_folder.empty() && site.shard.empty())
      folders.insert({site.source->path, std::string(parent_of(site.source->path))});
  }
  for (const Fault& fault : faults) {
    if (fault.path.starts_with('/')) folders.emplace(parent_of(fault.path));
  }
  return folders;
}

/// Lets each shard's entry name the file that holds its documents.
void name_data(Inventory& inventory) {
  for (Shard& shard : inventory.shards) {
    const std::string_view name = shard.entry->name();
    if (shard.probe->is_zipped) {
      inventory.store->move(shard, lead_of(shard).data_path(*shard.probe), *shard.folder);
    } else if (shard.facts().format == Format::kMegatron) {
      std::string_view("bin").copy(shard.entry->text() + name.size() - 3, 3);
    }
  }
}

Inventory find_shards(const Job& job, const Recipe& recipe, Prober& prober,
                      const FileTable* pinned) {
  const Sites sites = find_sites(job, recipe);
  Inventory inventory{std::make_unique<ShardStore>(job.memory), sites.roots};
  ShardStore& store = *inventory.store;
  const auto top_of_site = [&](u64 number) {
    const Site& site = sites.list[number];
    return Folder{site.source->path, site.root, sites.roots[site.root].size(),
                  site.source,       number,    prober.number_of(site.options)};
  };
  std::vector<WalkRoot> folders;
  for (u64 s = 0; s < sites.list.size(); ++s) {
    const Site& site = sites.list[s];
    const Folder top = top_of_site(s);
    if (!site.real_folder.empty())
      folders.push_back({top, site.real_folder, {site.filter, top.options}});
  }
  Walk walk(
      job, folders, [&](const Lead& lead, bool is_link) { return prober.meet(lead, is_link); },
      pinned_paths(pinned), store);
  std::vector<Shard>& shards = inventory.shards = std::move(walk.shards);
  for (u64 s = 0; s < sites.list.size(); ++s) {
    const Site& site = sites.list[s];
    if (site.shard.empty()) continue;
    const std::string_view path = below(site.shard, sites.roots[site.root]);
    if (site.filter.takes_shard(path)) {
      Entry* entry = store.add(name_of(site.shard), Entry::Kind::kShard);
      store.move(shards.emplace_back(Shard{nullptr, entry, &entry->probe}), site.shard,
                 top_of_site(s));
    } else {
      ++walk.filtered;
      site.filter.note_exclusions(path, false, walk.used_globs);
    }
  }
  settle(job, prober, store, shards);
  if (const auto recalled = std::ranges::count_if(
          shards, [](const Shard& shard) { return shard.probe->is_recalled; }))
    job.journal.note(cat("took ", with_commas(recalled), " of ", counted(shards.size(), "shard"),
                         " from an earlier scan"));

  std::vector<Fault> faults = sites.faults;
  faults.insert(faults.end(), walk.faults.begin(), walk.faults.end());
  if (pinned == nullptr) {
    faults.insert(faults.end(), walk.missing.begin(), walk.missing.end());
  } else {
    fail_together(job.comm, [&] { pin(*pinned, shards, faults); });
  }
  for (const Shard& shard : shards) {
    for (const Fault& fault : store.remark_of(*shard.probe).faults)
      faults.push_back(as_reached(fault, shard.full_path()));
  }
  if (!faults.empty()) compare_views(job, folders_of(sites, faults));
  fail_together(job.comm, [&] {
    throw_if_any(std::move(faults));
    name_data(inventory);
    assemble(recipe, sites, inventory, job.journal);
  });
  if (std::ranges::any_of(inventory.roots, is_remote)) {
    for (const Shard& shard : shards) {
      if (is_remote(shard.folder->path))
        store.etags[shard.entry] = status_of(shard.full_path()).etag;
    }
    forget_listings();
  }
  std::ranges::move(walk.skipped, std::back_inserter(inventory.skipped));
  inventory.folder_links = std::move(walk.folder_links);
  inventory.used_globs = std::move(walk.used_globs);
  inventory.options = prober.options();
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
DistributedArray<T> even_out(const Job& job, const Inventory& inventory, const ScanOptions& options,
                             const PerDocument<T>& values) {
  constexpr u64 kRound = u64{1} << 17;
  const auto& shards = inventory.shards;
  DistributedArray<T> array(job.comm, job.memory,
                            share(values.total, job.comm.rank(), job.comm.size()).size());
  for (u64 first = 0; first < shards.size() && values.total != 0; first += kRound) {
    std::vector<typename DistributedArray<T>::Run> runs;
    std::vector<std::pair<const Shard*, Range>> stored;
    for (u64 s = first; s < least(first + kRound, shards.size()); ++s) {
      const Shard& shard = shards[s];
      const Range mine =
          array.mine().clip({shard.*values.first,
                             s + 1 < shards.size() ? shards[s + 1].*values.first : values.total});
      if (shard.probe->home != Probe::Home::kHolder) {
        if (!mine.empty()) stored.emplace_back(&shard, mine);
      } else if (shard.probe->holder == job.comm.rank()) {
        runs.push_back({shard.*values.first, Prober::documents(*shard.probe).*values.probed});
      }
    }
    array.put(job.comm, job.threads, runs);
    fail_together(job.comm, [&] {
      parallel_for(job.threads, job.threads, [&](u64 thread) {
        const Range part = share(stored.size(), thread, job.threads);
        for (const auto& [shard, mine] : std::span(stored).subspan(part.begin, part.size())) {
          values.stored(
              shard->probe->home == Probe::Home::kParent ? *options.parent : options.memo->files(),
              shard->probe->row, mine.begin - shard->*values.first,
              array.local().subspan(mine.begin - array.mine().begin, mine.size()));
        }
      });
    });
  }
  return array;
}

}  // namespace

Inventory scan(const Job& job, const Recipe& recipe, const ScanOptions& options) {
  Prober prober(job, recipe.hashes, options.memo, options.checkpoint);
  Inventory inventory = find_shards(job, recipe, prober, options.pinned);
  if (options.arrange) options.arrange(inventory);
  inventory.lengths = even_out<u32>(
      job, inventory, options,
      {inventory.documents, &Shard::first_document, &ShardDocuments::lengths, stored_lengths});
  inventory.offsets = even_out<u64>(
      job, inventory, options,
      {inventory.extents, &Shard::first_extent, &ShardDocuments::offsets, stored_offsets});
  return inventory;
}

}  // namespace corpuscat
