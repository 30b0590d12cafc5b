#include "scan/recorded_tokenizer.hpp"

#include <map>

#include "base/text.hpp"
#include "cluster/spread.hpp"
#include "formats/formats.hpp"
#include "formats/token_tree.hpp"

namespace corpuscat {
namespace {

/// What one rank has read of a folder's manifest.
struct FolderRecord {
  std::string text;  ///< This is the manifest without its lists, or empty if there is none.
  std::vector<Fault> faults;

  void fields(auto& archive) { archive(text, faults); }
};

FolderRecord record_in(const std::string& path) try {
  std::optional<TreeManifest> manifest = read_tree_manifest(path);
  if (!manifest) return {};
  require_finished(path, *manifest);
  manifest->shards.clear();
  manifest->tokenizer.special_tokens.clear();
  return {manifest_text(*manifest)};
} catch (const DataError& error) {
  return {"", error.faults()};
}

/// Returns the folders of Megatron shards that have a manifest, or may have: a shard that the
/// recipe names itself lies in a folder that the walk has not listed.
std::vector<std::string> folders_to_look_in(const Inventory& inventory) {
  std::set<std::string> folders;
  const Folder* last = nullptr;
  for (const Shard& shard : inventory.shards) {
    if (shard.facts().format != Format::kMegatron || shard.folder == last) continue;
    last = shard.folder;
    if (inventory.token_folders.contains(last->path) || !is_within(last->path, last->source->path))
      folders.insert(last->path);
  }
  return {folders.begin(), folders.end()};
}

struct TreeRecord {
  std::string path;
  RecordedTokenizer tokenizer;
};

class RecordComparison {
 public:
  RecordComparison(std::vector<TreeRecord> records, bool adopts)
      : records_(std::move(records)), adopts_(adopts) {}

  /// `is_compatible(declared, recorded)` says whether a declared value may stay.
  template <class T>
  void merge(const char* key, std::optional<T> RecordedTokenizer::*fact, std::optional<T>& declared,
             const auto& is_compatible) const {
    const TreeRecord* first = nullptr;
    bool is_everywhere = true;
    for (const TreeRecord& record : records_) {
      const std::optional<T>& own = record.tokenizer.*fact;
      is_everywhere = is_everywhere && own;
      // A tokenised tree without an end or begin id is known to have none. Converted ids may.
      if (!own && !record.tokenizer.sha256) continue;
      if (first == nullptr) first = &record;
      if (own != first->tokenizer.*fact) {
        throw DataError(record.path, "",
                        cat("different tokenizers: ", describe(record, key, own), ", but ",
                            first->path, " says ", describe(*first, key, first->tokenizer.*fact),
                            "; tokenise all data in the same way"));
      }
      if (own && declared && !is_compatible(*declared, *own)) {
        throw DataError(
            record.path, "",
            cat("different tokenizers: ", describe(record, key, own),
                ", but the recipe, a flag or the earlier catalog says '", *declared, "'"));
      }
    }
    if (adopts_ && is_everywhere && !declared) declared = records_[0].tokenizer.*fact;
  }

 private:
  static std::string describe(const TreeRecord& record, const char* key, const auto& value) {
    const auto& name = record.tokenizer.name;
    return cat(name ? cat("'", *name, "'") : "the tokenizer", " has ",
               value ? cat("the ", key, " '", *value, "'") : cat("no ", key));
  }

  std::vector<TreeRecord> records_;
  bool adopts_;
};

}  // namespace

void agree_on_tokenizer(const Job& job, const Inventory& inventory, bool adopts,
                        DeclaredTokenizer& declared) {
  const std::vector<std::string> folders = folders_to_look_in(inventory);
  if (folders.empty()) return;
  const auto path_of = [&](u64 i) { return join(folders[i], kTreeManifestName); };
  const std::vector<FolderRecord> found =
      spread(job, folders.size(), [&](u64 i) { return record_in(path_of(i)); });
  fail_together(job.comm, [&] {
    std::vector<TreeRecord> records;
    std::map<std::string_view, bool> has_hash;
    for (u64 i = 0; i < found.size(); ++i) {
      throw_if_any(found[i].faults);
      const auto manifest =
          found[i].text.empty() ? std::nullopt : parse_tree_manifest(path_of(i), found[i].text);
      if (!manifest) continue;
      records.push_back({path_of(i), manifest->tokenizer});
      has_hash.emplace(folders[i], manifest->tokenizer.sha256.has_value());
    }
    if (records.empty()) return;
    const auto is_recorded = [&](const Shard& shard) {
      return shard.facts().format == Format::kMegatron && has_hash.contains(shard.folder->path);
    };
    const auto unproven = std::ranges::find_if(inventory.shards, [&](const Shard& shard) {
      return !is_recorded(shard) || !has_hash.at(shard.folder->path);
    });
    const auto hashed = std::ranges::find_if(
        records, [](const TreeRecord& record) { return record.tokenizer.sha256.has_value(); });
    if (unproven != inventory.shards.end() && hashed != records.end() && !declared.name) {
      job.journal.warn("unrecorded tokenizers",
                       cat(unproven->full_path(), " has no record of its tokenizer, and ",
                           hashed->path, " names '", hashed->tokenizer.name.value_or(""),
                           "'; if all data is of that tokenizer, say so with --tokenizer"));
    }

    // The probes of other formats have already run with what the recipe declared.
    adopts = adopts && std::ranges::all_of(inventory.shards, is_recorded);
    if (adopts && !declared.name && unproven == inventory.shards.end())
      declared.name = records[0].tokenizer.name;
    const RecordComparison comparison(std::move(records), adopts);
    comparison.merge("sha256", &RecordedTokenizer::sha256, declared.sha256, std::equal_to());
    // Trainers pad the vocabulary, so a larger size may be declared.
    comparison.merge("vocab_size", &RecordedTokenizer::vocab_size, declared.vocab_size,
                     std::greater_equal());
    comparison.merge("eod_id", &RecordedTokenizer::eod_id, declared.eod_id, std::equal_to());
    comparison.merge("bos_id", &RecordedTokenizer::bos_id, declared.bos_id, std::equal_to());
  });
}

}  // namespace corpuscat
