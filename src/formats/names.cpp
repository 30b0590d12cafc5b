#include <algorithm>

#include "formats/formats.hpp"

namespace corpuscat {
namespace {

bool ends_in(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings,
                             [&](std::string_view ending) { return name.ends_with(ending); });
}

bool is_mosaic_data(std::string_view name) {
  if (!name.starts_with("shard.")) return name.ends_with(".mds");
  name.remove_prefix(least(name.size(), name.find_first_not_of("0123456789", 6)));
  name = name.substr(0, name.find('.', 1));
  return name == ".mds" || name == ".json" || name == ".csv" || name == ".tsv" || name == ".xsv";
}

}  // namespace

FileProbe probe_for(std::string_view name) {
  // Hugging Face keeps the results of later transforms beside the shards, and Megatron its indices.
  if (ends_in(name, {".arrow", ".arrows"}))
    return name.starts_with("cache-") ? nullptr : probe_arrow;
  if (name.ends_with(".parquet")) return probe_parquet;
  if (ends_in(name, {"_index.npy", "_idx.npy"}) || is_mosaic_data(name)) return nullptr;
  if (ends_in(name, {".npy", ".ds"})) return probe_flat;
  const bool is_zipped = ends_in(name, {".gz", ".zst", ".zstd", ".bz2"});
  if (is_zipped) name = name.substr(0, name.rfind('.'));
  if (ends_in(name, {".jsonl", ".ndjson"}) || (is_zipped && name.ends_with(".json")))
    return probe_jsonl;
  return ends_in(name, {".tar", ".tgz"}) ? probe_tar : nullptr;
}

Role role_of(std::string_view name) {
  if (name.ends_with(".idx")) return Role::kMegatronIndex;
  if (name.ends_with(".bin")) return Role::kMegatronData;
  if (name == "index.json") return Role::kMosaicIndex;
  if (is_mosaic_data(name)) return Role::kMosaicData;
  return probe_for(name) == nullptr ? Role::kStray : Role::kShard;
}

std::string side_file_of(const std::string& path) {
  if (path.ends_with(".ds")) return path + ".index";
  return path.ends_with(".npy") ? path.substr(0, path.size() - 4) + ".csv.gz" : "";
}

bool is_taken_by_fms(std::string_view name) {
  name.remove_prefix(least(name.size(), name.find_first_not_of('.')));
  const std::string_view ending = name.substr(least(name.size(), name.rfind('.')));
  return ending.find("arrow") != std::string_view::npos ||
         ending.find("parquet") != std::string_view::npos;
}

}  // namespace corpuscat
