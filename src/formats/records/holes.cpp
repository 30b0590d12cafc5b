#include "formats/records/holes.hpp"

namespace corpuscat {
namespace {

constexpr u64 kSector = 512;

bool is_in_hole(const File& file, u64 offset) {
  const Range around{offset - least(offset, kSector - 1),
                     least(offset + kSector, file.status().size)};
  std::string bytes(around.size(), '\0');
  file.read(around.begin, bytes.data(), bytes.size());
  return find_hole(bytes).has_value();
}

}  // namespace

std::optional<u64> find_hole(std::string_view text) {
  for (u64 at = 0; at < text.size(); at += kSector) {
    if (text[at] != '\0') continue;
    const u64 first = text.find_last_not_of('\0', at) + 1;
    if (least(text.find_first_not_of('\0', at), text.size()) - first >= kSector) return first;
  }
  return std::nullopt;
}

bool touches_hole(const File& file, u64 offset, std::string_view text) {
  return find_hole(text) || (text.starts_with('\0') && is_in_hole(file, offset)) ||
         (text.ends_with('\0') && is_in_hole(file, offset + text.size() - 1));
}

}  // namespace corpuscat
