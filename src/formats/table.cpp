#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"

// The table of formats. If two formats know a name, the earlier one gets the file.
// clang-format off
#define CORPUSCAT_EACH_FORMAT(X) \
  X(kMegatronFormat)             \
  X(kMosaicFormat)               \
  X(kArrowFormat)                \
  X(kParquetFormat)              \
  X(kFlatFormat)                 \
  X(kJsonlFormat)                \
  X(kTarFormat)
// clang-format on

namespace corpuscat {

#define CORPUSCAT_DECLARE(descriptor) extern const FormatDescriptor descriptor;
CORPUSCAT_EACH_FORMAT(CORPUSCAT_DECLARE)

std::span<const FormatDescriptor* const> all_formats() {
#define CORPUSCAT_ADDRESS(descriptor) &descriptor,
  static constexpr std::array kTable = {CORPUSCAT_EACH_FORMAT(CORPUSCAT_ADDRESS)};
  return kTable;
}

const FormatDescriptor* find_descriptor(Format format) {
  for (const FormatDescriptor* descriptor : all_formats()) {
    if (std::ranges::find(descriptor->formats, format) != descriptor->formats.end())
      return descriptor;
  }
  return nullptr;
}

const FormatDescriptor& descriptor_of(Format format) {
  if (const FormatDescriptor* descriptor = find_descriptor(format)) return *descriptor;
  throw DataError("", "", cat("there is no format with the number ", static_cast<u64>(format)));
}

FileRole classify(std::string_view name) {
  for (const FormatDescriptor* format : all_formats()) {
    if (const Role role = format->role_of(name); role != Role::kStray) return {role, format};
  }
  return {};
}

const FilePair* pair_with_index(std::string_view path) {
  for (const FormatDescriptor* format : all_formats()) {
    if (format->pair != nullptr && path.ends_with(format->pair->index_ending)) return format->pair;
  }
  return nullptr;
}

std::string_view without_pair_ending(std::string_view path) {
  for (const FormatDescriptor* format : all_formats()) {
    const FilePair* pair = format->pair;
    if (pair != nullptr && ends_in(path, {pair->index_ending, pair->data_ending}))
      return pair->prefix_of(path);
  }
  return path;
}

std::string_view ignored_side_file_warning(std::string_view name) {
  for (const FormatDescriptor* format : all_formats()) {
    if (format->ignored_side_file == nullptr) continue;
    if (const std::string_view warning = format->ignored_side_file(name); !warning.empty())
      return warning;
  }
  return {};
}

}  // namespace corpuscat
