#include <algorithm>

#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

bool is_index_cache(std::string_view name) {
  return ends_in(name, {"_index.npy", "_idx.npy", "-description.txt", ".dsc"}) ||
         (name.ends_with(".npy") && name.find("_indexmap_") != std::string_view::npos);
}

bool is_mosaic_data(std::string_view name) {
  if (!name.starts_with("shard.")) return name.ends_with(".mds");
  name.remove_prefix(least(name.size(), name.find_first_not_of("0123456789", 6)));
  name = name.substr(0, name.find('.', 1));
  return name == ".mds" || name == ".json" || name == ".csv" || name == ".tsv" || name == ".xsv";
}

}  // namespace

std::string_view unpacked_name(std::string_view name) {
  return ends_in(name, {".gz", ".zst", ".zstd", ".bz2", ".xz"}) ? name.substr(0, name.rfind('.'))
                                                                : name;
}

FileProbe probe_for(std::string_view name) {
  // Hugging Face keeps the results of later transforms beside the shards.
  if (ends_in(name, {".arrow", ".arrows"}))
    return name.starts_with("cache-") ? nullptr : probe_arrow;
  if (name.ends_with(".parquet")) return probe_parquet;
  // NeMo keeps the line ends of `x.jsonl` in `x.jsonl.idx.npy`.
  if (is_index_cache(name) || name.ends_with(".idx.npy") || is_mosaic_data(name)) return nullptr;
  if (ends_in(name, {".npy", ".ds"})) return probe_flat;
  const std::string_view plain = unpacked_name(name);
  if (ends_in(plain, {".jsonl", ".ndjson"}) || (plain != name && plain.ends_with(".json")))
    return probe_jsonl;
  return ends_in(plain, {".tar", ".tgz", ".txz"}) ? probe_tar : nullptr;
}

std::string_view kind_of_file(std::string_view name) {
  if (is_index_cache(name)) return kIndexCache;
  const size_t last = name.rfind('.');
  if (last == std::string_view::npos || last == 0) return name;
  const size_t before = name.rfind('.', last - 1);
  const bool has_two = before != std::string_view::npos && last - before <= 8 &&
                       std::isalpha(static_cast<u8>(name[before + 1])) != 0;
  return name.substr(has_two ? before : last);
}

bool resembles_shard(std::string_view name) {
  const std::string lower = lower_case(name);
  std::string_view stem = lower;
  while (ends_in(
      stem, {".gz",   ".gzip", ".zst",        ".zstd",       ".bz2",      ".xz",     ".lz4",
             ".lzma", ".br",   ".snappy",     ".zip",        ".7z",       ".part",   ".partial",
             ".tmp",  ".temp", ".incomplete", ".crdownload", ".download", "_.gstmp", "._copying_"}))
    stem = stem.substr(
        0, least(stem.rfind('.'), stem.ends_with("_.gstmp") ? stem.size() - 7 : stem.size()));
  if (stem != name && (probe_for(stem) != nullptr || ends_in(stem, {".bin", ".json"}))) return true;
  // `split` adds ".aa", ".00" or ".part1" to the pieces of a file.
  const size_t dot = least(stem.rfind('.'), stem.size());
  const std::string_view piece = stem.substr(least(dot + 1, stem.size()));
  const bool is_piece = piece.starts_with("part") || (piece.size() == 2 && piece[0] == 'a') ||
                        piece.find_first_not_of("0123456789") == std::string_view::npos;
  return (is_piece && probe_for(stem.substr(0, dot)) != nullptr && dot != stem.size()) ||
         ends_in(stem, {".pq", ".parq", ".feather"});
}

Role role_of(std::string_view name) {
  if (name.ends_with(".idx")) return Role::kMegatronIndex;
  if (name.ends_with(".bin")) return Role::kMegatronData;
  if (name == "index.json") return Role::kMosaicIndex;
  if (is_mosaic_data(name)) return Role::kMosaicData;
  return probe_for(name) == nullptr ? Role::kStray : Role::kShard;
}

std::vector<std::string> side_files_of(const std::string& path) {
  if (path.ends_with(".ds")) return {path + ".index", path + ".metadata"};
  if (path.ends_with(".npy")) return {path.substr(0, path.size() - 4) + ".csv.gz"};
  return {};
}

bool is_taken_by_fms(std::string_view name) {
  name.remove_prefix(least(name.size(), name.find_first_not_of('.')));
  const std::string_view ending = name.substr(least(name.size(), name.rfind('.')));
  return ending.find("arrow") != std::string_view::npos ||
         ending.find("parquet") != std::string_view::npos;
}

}  // namespace corpuscat
