#include <algorithm>
#include <stdexcept>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {

// A descriptor with several variants is declared once for each.
#define CORPUSCAT_DECLARE(number, name, value, descriptor) extern const FormatDescriptor descriptor;
CORPUSCAT_EACH_FORMAT(CORPUSCAT_DECLARE)
#undef CORPUSCAT_DECLARE

const FormatDescriptor* find_descriptor(Format format) {
  // Two lines of the table with the same number fail to compile here.
  switch (format) {
#define CORPUSCAT_CASE(number, name, value, descriptor) \
  case Format::value:                                   \
    return &descriptor;
    CORPUSCAT_EACH_FORMAT(CORPUSCAT_CASE)  // NOLINT(bugprone-branch-clone)
#undef CORPUSCAT_CASE
  }
  return nullptr;
}

namespace {

/// Each descriptor is here once, in the order of the table.
const std::vector<const FormatDescriptor*> kDescriptors = [] {
  std::vector<const FormatDescriptor*> distinct;
  for (const FormatName& line : kFormatNames) {
    const FormatDescriptor* descriptor = find_descriptor(line.format);
    if (std::ranges::count(distinct, descriptor) == 0) distinct.push_back(descriptor);
  }
  return distinct;
}();

}  // namespace

std::span<const FormatDescriptor* const> all_formats() { return kDescriptors; }

Format FormatDescriptor::first_format() const {
  for (const FormatName& line : kFormatNames) {
    if (find_descriptor(line.format) == this) return line.format;
  }
  throw std::logic_error("a format's descriptor is not in formats/table.hpp");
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
