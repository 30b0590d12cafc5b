#include "scan/walk.hpp"

#include <malloc.h>

#include <algorithm>
#include <unordered_set>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"
#include "scan/views.hpp"

namespace corpuscat {
namespace {

/// Each of a crawl's threads has a heap of its own, which would keep what was freed in it.
void return_free_memory([[maybe_unused]] u64 entries) {
#ifdef __GLIBC__
  if (entries > 100'000) malloc_trim(0);
#endif
}

}  // namespace

Walk::Walk(const Job& job, const std::vector<WalkRoot>& roots, const Meet& meet, IsPinned is_pinned,
           ShardStore& store)
    : job_(job), roots_(roots), is_pinned_(std::move(is_pinned)), store_(store) {
  std::vector<Lens> lenses;
  for (const WalkRoot& root : roots) {
    unlisted_.push_back({lenses.size(), "", root.real, {}});
    lenses.push_back(root.lens);
  }
  // Links wait until all that needs fewer links is done, so a folder goes by its plainest name.
  while (!unlisted_.empty() || !past_links_.empty()) {
    const std::vector<Stop> stops = std::exchange(unlisted_.empty() ? past_links_ : unlisted_, {});
    std::map<std::string, std::vector<View>> wanted;
    for (const Stop& stop : stops) {
      if (!listings_.contains(stop.real)) wanted[stop.real].push_back({stop.root, stop.path});
    }
    if (!wanted.empty()) crawl(job, wanted, lenses, meet, store, listings_);
    // Growing would hold two copies at once, while room that is never touched costs nothing.
    u64 entries = 0;
    for (const auto& [folder, listing] : listings_) entries += listing.entries.size();
    if (shards.capacity() < entries) shards.reserve(2 * entries);
    if (!wanted.empty()) return_free_memory(entries);
    for (const Stop& stop : stops) visit(stop);
  }
  compare_views(job, doubtful_folders());
  compare_links(job, std::move(links_));
  warn_of_lone_data();
  std::exchange(barren_, {}).warn(job.journal);
  missing = std::exchange(conventions_, {}).finish(job.journal);
  visits_.clear();
  listings_.clear();
  return_free_memory(shards.size());
}

std::set<std::string> Walk::doubtful_folders() const {
  if (job_.comm.size() == 1) return {};
  const std::set<std::string> mounts = uneven_mounts(job_);
  std::set<std::string, std::less<>> tops(mounts.begin(), mounts.end());  // All below is in doubt.
  if (!roots_.empty() && may_be_copies(job_, roots_[0].real)) tops.emplace("/");
  const auto is_below_top = [&](std::string_view path) {
    while (!path.empty() && !tops.contains(path)) path = parent_of(path);
    return !path.empty();
  };
  std::set<std::string> folders;
  for (const auto& [folder, listing] : listings_) {
    if (listing.entries.empty() || listing.error != 0 || is_below_top(folder))
      folders.insert(folder);
  }
  return folders;
}

std::string Walk::shown(u64 root, const std::string& path) const {
  return join(roots_[root].top.path, path);
}

bool Walk::is_first_visit(const Stop& stop) {
  // Under another name, a glob may take other files. The bound keeps a maze of links short.
  const u64 allowed = roots_[stop.root].lens.filter.is_empty() ? 1 : 16;
  auto& [first_path, count] =
      visits_.try_emplace({stop.root, &listings_.at(stop.real)}, stop.path, 0).first->second;
  if (++count <= allowed) return true;
  job_.journal.warn("folders reached twice",
                    cat(shown(stop.root, stop.path), " is the same folder as ",
                        shown(stop.root, first_path), "; its files count once"));
  skipped.push_back(shown(stop.root, stop.path) + "/");
  return false;
}

void Walk::visit(const Stop& stop) {
  const auto found = listings_.find(stop.real);
  if (found == listings_.end()) return unlisted_.push_back(stop);
  if (!is_first_visit(stop)) return barren_.mark_fruitful(stop.parent);
  Listing& listing = found->second;
  if (listing.error != 0) {
    faults.push_back({shown(stop.root, stop.path), "",
                      cat("cannot list the folder: ", system_reason(listing.error))});
  }
  strays += listing.strays;
  const Filter& filter = roots_[stop.root].lens.filter;
  Folder here = roots_[stop.root].top;
  here.path = shown(stop.root, stop.path);
  here.links = stop.left.size();
  const Folder* folder = store_.add(std::move(here));
  Conventions::Place place{listing, filter, stop.path, folder->path, stop.list};
  conventions_.enter(place);
  Stop inside = stop;
  inside.parent = barren_.add(stop.parent, folder->path, listing);
  inside.list = place.list;
  if (listing.error != 0) barren_.mark_fruitful(inside.parent);
  for (Entry* listed : listing.entries) {
    Entry& entry = *listed;
    const std::string path = filter.is_empty() ? "" : join(stop.path, entry.name());
    const bool is_folder = entry.is_folder();
    const bool passes =
        filter.is_empty() || entry.kind == Entry::Kind::kBadIndex ||
        (is_folder || entry.kind == Entry::Kind::kUnknown ? filter.takes_folder(path)
                                                          : filter.takes_shard(path));
    if (passes && conventions_.takes(place, entry, is_pinned_)) {
      take(inside, folder, entry);
      continue;
    }
    if (entry.kind == Entry::Kind::kManifest) continue;
    barren_.mark_fruitful(inside.parent);
    filter.note_exclusions(path, is_folder, used_globs);
    if (entry.kind == Entry::Kind::kDoubt || entry.kind == Entry::Kind::kUnread) continue;
    filtered += passes ? 0 : 1;
    if (entry.kind == Entry::Kind::kFolder || entry.kind == Entry::Kind::kHiddenFolder) {
      skipped.push_back(join(folder->path, entry.name()) + "/");
    } else if (!is_folder && is_taken_by_fms(entry.name())) {
      skipped.push_back(join(folder->path, entry.name()));
    }
  }
}

void Walk::take(const Stop& stop, const Folder* folder, Entry& entry) {
  using enum Entry::Kind;
  if (entry.kind == kShard || entry.kind == kMosaicShard || entry.kind == kLoneData ||
      entry.kind == kBadIndex || entry.kind == kUnknown)
    barren_.mark_fruitful(stop.parent);
  std::string path = entry.kind == kShard ? "" : join(stop.path, entry.name());
  const std::string_view detail = entry.detail();
  switch (entry.kind) {
    case kShard:
      return shards.push_back({folder, &entry, &entry.probe});
    case kMosaicShard:
      return take_mosaic(stop, {folder, &entry, &entry.probe});
    case kFolder:
      return visit({stop.root, std::move(path), join(stop.real, entry.name()), stop.left,
                    stop.parent, stop.list});
    case kLinkToFolder:
      links_.push_back(folder_links.emplace_back(shown(stop.root, path)));
      return follow(stop, entry, path);
    case kBadIndex:
      return faults.push_back({shown(stop.root, path),
                               std::string(detail.substr(0, detail.find('\n'))),
                               std::string(detail.substr(detail.find('\n') + 1))});
    case kLoneData:
      return lone_data_.push_back(shown(stop.root, path));
    case kHiddenFolder:
      return skipped.push_back(shown(stop.root, path) + "/");
    case kStray:
      return skipped.push_back(shown(stop.root, path));
    case kBrokenLink:
      links_.push_back(shown(stop.root, path));
      return job_.journal.warn(
          "broken links", cat(shown(stop.root, path), " is a symlink that cannot be followed: ",
                              detail, "; mount its target, or --exclude it"));
    case kUnknown:
      return faults.push_back(
          {shown(stop.root, path), "", cat("cannot tell whether it holds data: ", detail)});
    case kManifest:
      return;
    case kDoubt:
      return job_.journal.warn("files that are ignored", cat(shown(stop.root, path), ": ", detail));
    case kUnread:
      return job_.journal.warn(
          "files that look like shards",
          cat(shown(stop.root, path),
              " looks like a shard, but is left out for its ending; finish its download, unpack or "
              "rename it, or else --exclude it"));
  }
}

void Walk::take_mosaic(const Stop& stop, Shard shard) {
  const Folder& top = roots_[stop.root].top;
  const std::string path = absolute(shard.full_path());
  const std::string_view name = shard.entry->name();
  if (!is_within(parent_of(path), top.path.substr(0, top.root_bytes)) || name.starts_with('/') ||
      name.find('\0') != std::string_view::npos) {
    return faults.push_back(
        {top.path, "", cat("an index.json here lists '", name, "', which is outside it")});
  }
  store_.move(shard, path, *shard.folder);
  shards.push_back(shard);
}

void Walk::warn_of_lone_data() {
  if (lone_data_.empty()) return;
  std::unordered_set<std::string> listed;
  for (const Shard& shard : shards) {
    if (shard.entry->kind == Entry::Kind::kMosaicShard) listed.insert(shard.full_path());
  }
  for (const std::string& path : lone_data_) {
    std::string plain = path;  // A merged index may list it, without ".meta" or a codec's name.
    while (!listed.contains(plain) && name_of(plain).find('.') != std::string_view::npos)
      plain.resize(plain.rfind('.'));
    if (listed.contains(plain)) continue;
    job_.journal.warn("data without an index",
                      cat(path, " has no ", path.ends_with(".bin") ? ".idx" : "index.json",
                          " beside it and is left out"));
  }
}

void Walk::follow(const Stop& stop, const Entry& link, const std::string& path) {
  Stop next{stop.root, path, std::string(link.detail()), stop.left, stop.parent, stop.list};
  next.left.push_back(stop.real);
  if (std::ranges::none_of(next.left,
                           [&](const std::string& held) { return is_within(held, next.real); })) {
    return past_links_.push_back(std::move(next));
  }
  job_.journal.warn("symlink loops", cat("symlink loop: ", shown(stop.root, path),
                                         " leads back to ", next.real, " and is not followed"));
}

}  // namespace corpuscat
