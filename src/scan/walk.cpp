#include "scan/walk.hpp"

#include <algorithm>
#include <utility>

#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

Walk::Walk(const Job& job, const std::vector<WalkRoot>& roots, Prober& prober)
    : job_(job), roots_(roots) {
  std::vector<Filter> filters;
  for (const WalkRoot& root : roots) {
    unlisted_.push_back({filters.size(), "", root.real, {}});
    filters.push_back(root.filter);
  }
  // Links wait until all that needs fewer links is done, so a folder goes by its plainest name.
  while (!unlisted_.empty() || !past_links_.empty()) {
    const std::vector<Stop> stops = std::exchange(unlisted_.empty() ? past_links_ : unlisted_, {});
    std::map<std::string, std::vector<View>> wanted;
    for (const Stop& stop : stops) {
      if (!listings_.contains(stop.real)) wanted[stop.real].push_back({stop.root, stop.path});
    }
    if (!wanted.empty()) crawl(job, wanted, filters, prober, listings_);
    for (const Stop& stop : stops) visit(stop);
  }
}

std::string Walk::shown(u64 root, const std::string& path) const {
  return join(roots_[root].path, path);
}

bool Walk::is_first_visit(const Stop& stop) {
  // Under another name, a glob may take other files. The bound keeps a maze of links short.
  const u64 allowed = roots_[stop.root].filter.is_empty() ? 1 : 16;
  auto& [first_path, count] =
      visits_.try_emplace({stop.root, &listings_.at(stop.real)}, stop.path, 0).first->second;
  if (++count <= allowed) return true;
  job_.journal.warn("folders reached twice",
                    cat(shown(stop.root, stop.path), " is the same folder as ",
                        shown(stop.root, first_path), "; its files count once"));
  return false;
}

void Walk::visit(const Stop& stop) {
  const auto found = listings_.find(stop.real);
  if (found == listings_.end()) return unlisted_.push_back(stop);
  if (!is_first_visit(stop)) return;
  Listing& listing = found->second;
  if (listing.error != 0) {
    faults.push_back({shown(stop.root, stop.path), "",
                      cat("cannot list the folder: ", system_reason(listing.error))});
  }
  strays += listing.strays;
  const Filter& filter = roots_[stop.root].filter;
  for (Entry& entry : listing.entries) {
    std::string path = join(stop.path, entry.name);
    const bool is_shard = entry.kind == Entry::Kind::kShard || entry.kind == Entry::Kind::kLoneData;
    if (!filter.is_empty() && !(is_shard ? filter.takes_shard(path) : filter.takes_folder(path))) {
      ++filtered;
      continue;
    }
    switch (entry.kind) {
      case Entry::Kind::kShard:
        shards.push_back({stop.root, std::move(path), stop.left.size(), &entry.probe});
        break;
      case Entry::Kind::kFolder:
        visit({stop.root, std::move(path), join(stop.real, entry.name), stop.left});
        break;
      case Entry::Kind::kLinkToFolder:
        follow(stop, entry, path);
        break;
      case Entry::Kind::kLoneData:
        job_.journal.warn(".bin files without an index",
                          cat(shown(stop.root, path), " has no .idx beside it and is left out"));
        break;
      case Entry::Kind::kBrokenLink:
        job_.journal.warn(
            "broken links",
            cat(shown(stop.root, path), " is a symlink that cannot be followed: ", entry.detail));
        break;
    }
  }
}

void Walk::follow(const Stop& stop, const Entry& link, const std::string& path) {
  Stop next{stop.root, path, link.detail, stop.left};
  next.left.push_back(stop.real);
  if (std::ranges::none_of(next.left,
                           [&](const std::string& held) { return is_within(held, next.real); })) {
    return past_links_.push_back(std::move(next));
  }
  job_.journal.warn("symlink loops", cat("symlink loop: ", shown(stop.root, path),
                                         " leads back to ", next.real, " and is not followed"));
}

}  // namespace corpuscat
