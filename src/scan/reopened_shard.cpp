#include "scan/reopened_shard.hpp"

#include "formats/formats.hpp"
#include "storage/content_hash.hpp"

namespace corpuscat {

ReopenedShard::ReopenedShard(const std::string& path, Format format, std::string_view entry,
                             const ShardOptions& options, const Request& request) {
  const ShardFiles files = open_shard(path, format, entry);
  probed_ = probe_shard(files, {options, store_, request.threads, request.sampled});
  if (request.hashes) probed_.facts.content_hash = content_hash(files.data, request.sampled.bytes);
}

ReopenedShard::ReopenedShard(const Inventory& inventory, const Shard& shard, const Request& request)
    : ReopenedShard(shard.full_path(), shard.facts().format, shard.entry->detail(),
                    inventory.options[shard.folder->options], request) {
  const bool is_sampled_whole = request.sampled.tokens == UINT64_MAX;
  if (facts().fingerprint != shard.facts().fingerprint ||
      (is_sampled_whole && facts().sample.whole != shard.facts().sample.whole))
    throw DataError(shard.full_path(), "", "it changed while it was being read");
}

void read_documents(const Inventory& inventory, const Shard& shard, const DocumentVisitor& visit,
                    std::pmr::memory_resource* memory) {
  read_documents(open_shard(shard.full_path(), shard.facts().format, shard.entry->detail()),
                 shard.facts(), inventory.options[shard.folder->options], visit, memory);
}

}  // namespace corpuscat
