#include "scan/sources.hpp"

#include <cerrno>
#include <map>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "cluster/spread.hpp"
#include "formats/formats.hpp"
#include "scan/prelist.hpp"
#include "storage/file.hpp"
#include "storage/remote_names.hpp"

namespace corpuscat {
namespace {

struct Finding {
  std::string real_folder;
  std::string shard;
  std::vector<Fault> faults;

  void fields(auto& archive) { archive(real_folder, shard, faults); }
};

Finding look_at(const Site& site) {
  const std::string& path = site.source->path;
  if (site.corpus == nullptr && is_listed_folder(path)) return {path};
  const Status index = status_of(path + ".idx", false);
  const bool has_index = index.error == 0 && index.kind != Status::Kind::kFolder;
  if (has_index && site.corpus != nullptr) return {"", path + ".idx"};
  const Origin& origin = site.source->origin;
  const auto refuse = [&](const std::string& cause) {
    return Finding{"", "", {origin.fault(cause)}};
  };
  const Status status = status_of(path);
  // The prefix would outrank a folder of the same name.
  if (site.corpus != nullptr && status.error == 0 && index.error != 0 && index.error != ENOENT &&
      index.error != ENAMETOOLONG && !is_remote(path))
    return refuse(cat("cannot open ", path, ".idx: ", index.reason()));
  if (status.kind == Status::Kind::kFolder) {
    if (std::string real = real_path(path); !real.empty()) return {std::move(real)};
  }
  if (has_index) return {"", path + ".idx"};
  if (status.error == 0 && role_of(name_of(path)) == Role::kShard) return {"", path};

  if (status.error == 0)
    return refuse(cat(
        path, name_of(path) == "index.json" ? " is an index; name its folder"
              : path.ends_with(".json")
                  ? " is not named like a shard; if it is JSON Lines, rename it to .jsonl"
                  : " is not a folder, a shard of a known format, or the prefix of an .idx file"));
  if (status.error != ENOENT) return refuse(cat("cannot open ", path, ": ", status.reason()));
  if (status_of(path + ".bin").error == 0)
    return refuse(cat(path, ".idx is missing, though its .bin is there"));
  return refuse(cat("there is no folder or file ", path, ", and no ", path, ".idx"));
}

void choose_roots(Sites& sites) {
  std::map<std::string_view, std::string_view> commons;  // by bucket
  for (Site& site : sites.list) {
    const std::string_view path = site.source->path;
    const std::string_view folder = site.shard.empty() ? path : parent_of(path);
    if (site.corpus == nullptr) {
      site.root = std::ranges::find(sites.roots, folder) - sites.roots.begin();
      if (site.root == sites.roots.size()) sites.roots.emplace_back(folder);
      continue;
    }
    std::string_view& common = commons.try_emplace(top_of(folder), folder).first->second;
    while (!is_within(folder, common)) common = parent_of(common);
  }
  for (const auto& [top, common] : commons) {
    for (Site& site : sites.list) {
      if (site.corpus != nullptr && top_of(site.source->path) == top)
        site.root = sites.roots.size();
    }
    sites.roots.emplace_back(common);
  }
}

}  // namespace

Sites find_sites(const Job& job, const Recipe& recipe) {
  Sites sites;
  const auto add = [&](const Source& source, u64 mixture, const CorpusRecipe* corpus) {
    Site& site = sites.list.emplace_back();
    site.source = &source;
    site.mixture = mixture;
    site.corpus = corpus;
    site.options = recipe.options_of(corpus);
    site.filter.add(recipe.globs);
    if (corpus != nullptr) site.filter.add(corpus->globs);
  };
  for (u64 m = 0; m < recipe.mixtures.size(); ++m) {
    for (const Source& tree : recipe.mixtures[m].trees) add(tree, m, nullptr);
    for (const CorpusRecipe& corpus : recipe.mixtures[m].corpora) {
      for (const Source& source : corpus.sources) add(source, m, &corpus);
    }
  }
  std::vector<RemoteSource> remote;
  for (const Site& site : sites.list) {
    if (is_remote(site.source->path)) remote.push_back({site.source->path, &site.filter});
  }
  prelist(job, remote);

  std::vector<Finding> findings =
      spread(job, sites.list.size(), [&](u64 i) { return look_at(sites.list[i]); });
  for (u64 i = 0; i < findings.size(); ++i) {
    sites.list[i].shard = std::move(findings[i].shard);
    sites.list[i].real_folder = std::move(findings[i].real_folder);
    std::ranges::move(findings[i].faults, std::back_inserter(sites.faults));
  }
  choose_roots(sites);
  return sites;
}

}  // namespace corpuscat
