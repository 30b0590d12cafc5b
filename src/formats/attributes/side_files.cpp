#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/attributes/tables.hpp"
#include "formats/formats.hpp"

namespace corpuscat {

SideFileKind side_file_kind(std::string_view name) {
  if (name.ends_with(".npy")) return SideFileKind::kNumpy;
  if (ends_in(unpacked_name(name), {".jsonl", ".ndjson", ".json"})) return SideFileKind::kJsonLines;
  const FileRole found = classify(name);
  return found.role == Role::kShard && found.format->open_attributes != nullptr
             ? SideFileKind::kColumns
             : SideFileKind::kNone;
}

std::string_view without_endings(std::string_view path) {
  path = ends_in(path, {".br", ".snappy"}) ? path.substr(0, path.rfind('.')) : unpacked_name(path);
  const std::string_view name = name_of(path);
  return path.substr(0, path.size() - (name.size() - least(name.rfind('.'), name.size())));
}

std::unique_ptr<AttributeTable> open_side_table(const std::string& path, std::string array_name) {
  const SideFileKind kind = side_file_kind(name_of(path));
  if (kind == SideFileKind::kNumpy)
    return open_numpy_table(File::open(path), std::move(array_name));
  if (kind == SideFileKind::kJsonLines) return open_json_table(File::open(path), true);
  const FormatDescriptor& format = *classify(name_of(path)).format;
  return format.open_attributes({format, std::nullopt, File::open(path), ""}, {});
}

}  // namespace corpuscat
