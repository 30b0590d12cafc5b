#include "scan/shard_store.hpp"

#include <cstring>

namespace corpuscat {

ShardStore::ShardStore(Memory& memory)
    : entries_([&memory](u64 bytes) { return memory.keep(bytes); }) {}

Entry* ShardStore::add(std::string_view name, Entry::Kind kind, std::string_view detail,
                       Format format) {
  const Entry head{ProbeState(), static_cast<u32>(least(detail.size(), UINT32_MAX)),
                   static_cast<u16>(least(name.size(), UINT16_MAX)), kind, format};
  auto* entry = new (entries_.take(head.bytes())) Entry(head);
  name.copy(entry->text(), head.name_bytes);
  detail.copy(entry->text() + head.name_bytes, head.detail_bytes);
  return entry;
}

Shard ShardStore::add_stored(std::string_view name, std::string_view entry, std::string_view column,
                             Probe probe) {
  if (!column.empty()) {
    probe.details = static_cast<u32>(details[probe.holder].size());
    details[probe.holder].push_back({std::string(column), {}});
  }
  Entry* added = add(name, Entry::Kind::kShard, entry, probe.facts.format);
  added->state.finish(ProbeState::Stage::kProbed, probe);
  return {nullptr, added, &added->state.result};
}

void ShardStore::add_all(std::string_view bytes, std::vector<Entry*>& entries) {
  auto* copy = static_cast<char*>(entries_.take(bytes.size()));
  bytes.copy(copy, bytes.size());
  for (u64 at = 0; at < bytes.size(); at += entries.back()->bytes())
    entries.push_back(reinterpret_cast<Entry*>(copy + at));
}

const Folder* ShardStore::add(Folder folder) {
  if (folders_.empty() || folders_.back() != folder) folders_.push_back(std::move(folder));
  return &folders_.back();
}

void ShardStore::move(Shard& shard, const std::string& path, Folder like) {
  like.path = parent_of(path);
  if (shard.folder == nullptr || *shard.folder != like) shard.folder = add(std::move(like));
  if (shard.entry->name() != name_of(path)) shard.entry = add(name_of(path), *shard.entry);
}

}  // namespace corpuscat
