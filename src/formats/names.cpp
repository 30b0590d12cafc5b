#include <algorithm>

#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

bool is_index_cache(std::string_view name) {
  return ends_in(name, {"_index.npy", "_idx.npy", "-description.txt", ".dsc"}) ||
         (name.ends_with(".npy") && name.find("_indexmap_") != std::string_view::npos);
}

bool is_shard_name(std::string_view name) { return role_of(name) == Role::kShard; }

}  // namespace

std::string_view unpacked_name(std::string_view name) {
  return ends_in(name, {".gz", ".zst", ".zstd", ".bz2", ".xz"}) ? name.substr(0, name.rfind('.'))
                                                                : name;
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
  if (stem != name &&
      (is_shard_name(stem) || role_of(stem) == Role::kPairData || stem.ends_with(".json")))
    return true;
  // `split` adds ".aa", ".00" or ".part1" to the pieces of a file.
  const size_t dot = least(stem.rfind('.'), stem.size());
  const std::string_view piece = stem.substr(least(dot + 1, stem.size()));
  const bool is_piece = piece.starts_with("part") || (piece.size() == 2 && piece[0] == 'a') ||
                        piece.find_first_not_of("0123456789") == std::string_view::npos;
  return (is_piece && is_shard_name(stem.substr(0, dot)) && dot != stem.size()) ||
         ends_in(stem, {".pq", ".parq", ".feather"});
}

bool may_be_in_dataset_cache(std::string_view name) { return name.ends_with(".arrow"); }

bool is_taken_by_fms(std::string_view name) {
  name.remove_prefix(least(name.size(), name.find_first_not_of('.')));
  const std::string_view ending = name.substr(least(name.size(), name.rfind('.')));
  return ending.find("arrow") != std::string_view::npos ||
         ending.find("parquet") != std::string_view::npos;
}

}  // namespace corpuscat
