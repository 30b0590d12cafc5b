#include "inspect/source_finder.hpp"

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "formats/formats.hpp"
#include "scan/difference.hpp"
#include "scan/reopened_shard.hpp"

namespace corpuscat {

std::optional<ShardSources> SourceFinder::load(u64 file) try {
  if (files_.format_of(file) != Format::kMegatron) return std::nullopt;
  const std::string path = files_.full_path(file);
  const std::string folder(parent_of(path));
  const std::string manifest_path = join(folder, kTreeManifestName);
  const auto [known, is_new] = manifests_.try_emplace(folder);
  // A catalog is often looked at where its shards are out of reach.
  if (is_new && status_of(manifest_path).error == 0)
    known->second = read_tree_manifest(manifest_path);
  if (!known->second) return std::nullopt;
  const auto& shards = known->second->shards;
  const auto shard =
      std::ranges::find(shards, without_pair_ending(name_of(path)), &TreeManifest::Shard::prefix);
  const ReopenedShard now(path, Format::kMegatron, "", {}, {});
  if (shard == shards.end() || shard->documents != now.facts().documents ||
      shard->tokens != now.facts().tokens || !difference(files_, file, now.facts()).empty())
    throw DataError(path, "", "the tree no longer has the shard that the catalog has");
  return ShardSources(path, shard->row_offset);
} catch (const DataError& error) {
  journal_.warn("unknown sources", "no source is shown: " + error.faults()[0].message());
  return std::nullopt;
}

std::optional<SourceRun> SourceFinder::of(u64 file, u64 document) {
  const auto [known, is_new] = sources_.try_emplace(file);
  if (is_new) known->second = load(file);
  if (!known->second) return std::nullopt;
  return known->second->of(document);
}

}  // namespace corpuscat
