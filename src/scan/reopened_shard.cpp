#include "scan/reopened_shard.hpp"

#include "formats/formats.hpp"
#include "storage/content_hash.hpp"

namespace corpuscat {

ReopenedShard::ReopenedShard(const std::string& path, Format format, std::string_view entry,
                             const ShardOptions& options, const Request& request) {
  std::optional<File> index;
  if (format == Format::kMegatron) index = File::open(path.substr(0, path.size() - 4) + ".idx");
  const File data = File::open(path);
  probed_ = probe_shard(data, index ? &*index : nullptr, entry,
                        {options, *this, request.threads, request.sampled, request.visit});
  if (request.hashes) probed_.facts.content_hash = content_hash(data, request.sampled.bytes);
}

ReopenedShard::ReopenedShard(const Inventory& inventory, const Shard& shard, const Request& request)
    : ReopenedShard(shard.full_path(), shard.facts().format, shard.entry->detail(),
                    inventory.options[shard.folder->options], request) {
  const bool is_sampled_whole = request.sampled.tokens == UINT64_MAX;
  if (facts().fingerprint != shard.facts().fingerprint ||
      (is_sampled_whole && facts().sample.whole != shard.facts().sample.whole))
    throw DataError(shard.full_path(), "", "it changed while it was being read");
}

}  // namespace corpuscat
