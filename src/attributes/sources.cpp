#include "attributes/sources.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "formats/attributes/tables.hpp"
#include "formats/formats.hpp"
#include "formats/token_tree.hpp"
#include "storage/folder.hpp"

namespace corpuscat {

AttributeSources::AttributeSources(const Job& job, const Inventory& inventory,
                                   std::span<const CorpusRules> rules)
    : inventory_(inventory), trees_of_(rules.size()), files_of_(rules.size()) {
  std::map<std::string, std::vector<u64>> corpora_of;
  for (u64 c = 0; c < rules.size(); ++c) {
    for (const std::string& path : rules[c].sources) corpora_of[path].push_back(c);
  }
  for (const auto& entry : corpora_of) {
    const std::string& path = entry.first;
    bool is_tree = false;
    fail_together(job.comm, [&] {
      is_tree = is_folder(path);
      if (const Status status = is_tree ? Status() : status_of(path); status.error != 0)
        throw DataError(path, "", cat("cannot read attributes from it: ", status.reason()));
      is_tree = is_tree || side_file_kind(name_of(path)) != SideFileKind::kNone;
      if (!is_tree) files_.emplace_back(path, job.memory.scratch());
    });
    std::vector<u64> shards;
    for (const u64 c : entry.second) {
      is_tree ? trees_of_[c].push_back(trees_.size()) : files_of_[c].push_back(files_.size() - 1);
      for (u64 s = inventory.corpora[c].shards.begin; s < inventory.corpora[c].shards.end; ++s) {
        if (!inventory.shards[s].is_retired()) shards.push_back(s);
      }
    }
    if (is_tree) trees_.emplace_back(job, path, inventory, shards);
  }
}

std::vector<ShardTable> AttributeSources::given_tables(
    u64 corpus, u64 shard, const std::vector<std::string>* wanted) const {
  std::vector<ShardTable> tables;
  for (const u64 number : files_of_[corpus]) {
    if (auto table = files_[number].open(inventory_.shards[shard]))
      tables.push_back({files_[number].path(), std::move(table), true});
  }
  for (const u64 number : trees_of_[corpus]) {
    const SideTree& tree = trees_[number];
    for (const SideFile& file : tree.files_of(shard)) {
      const std::string_view folder =
          file.path == tree.path() ? parent_of(file.path) : std::string_view(tree.path());
      const std::string name = file.set.empty() ? std::string(name_of(folder)) : file.set;
      if (wanted != nullptr && side_file_kind(name_of(file.path)) == SideFileKind::kNumpy &&
          std::ranges::count(*wanted, name) == 0)
        continue;
      tables.push_back({file.path, open_side_table(file.path, name), true, {{number, file.set}}});
    }
  }
  return tables;
}

std::vector<ShardTable> AttributeSources::own_tables(u64 shard) const {
  const Shard& own = inventory_.shards[shard];
  const std::string path = own.full_path();
  std::vector<ShardTable> tables;
  if (!inventory_.token_folders.empty()) {
    const std::string kept = cat(without_endings(path), kColumnsEnding);
    if (status_of(kept).error != ENOENT)
      tables.push_back({kept, open_json_table(File::open(kept), false)});
  }
  const ShardFacts& facts = own.facts();
  if (const auto open = descriptor_of(facts.format).open_attributes) {
    ShardOptions options = inventory_.options[own.folder->options];
    (is_tokens(facts.token_type) ? options.token_column : options.text_column) =
        std::string(inventory_.column_of(own));
    tables.push_back({path, open(open_shard(path, facts.format, own.entry->detail()), options)});
  }
  return tables;
}

void AttributeSources::refuse_if_in_file(u64 corpus, u64 shard, const std::string& name) const {
  for (const u64 number : files_of_[corpus]) {
    if (files_[number].has(name)) throw DataError({files_[number].lacks(inventory_.shards[shard])});
  }
}

}  // namespace corpuscat
