#include "recipe/exclusion_list.hpp"

#include <strings.h>

#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "recipe/text_file.hpp"
#include "recipe/values.hpp"

namespace corpuscat {
namespace {

constexpr u64 kLongestList = u64{1} << 30;
constexpr u64 kMostFaults = 100;
constexpr std::string_view kSeparators = " \t,;";

std::string_view without_separators(std::string_view text) {
  text.remove_prefix(least(text.size(), text.find_first_not_of(kSeparators)));
  return text.substr(0, text.find_last_not_of(kSeparators) + 1);
}

bool is_quoted(std::string_view text) { return text.starts_with('"') || text.starts_with('\''); }

std::string_view unquoted(std::string_view text) {
  return text.size() > 1 && is_quoted(text) && text.back() == text[0]
             ? text.substr(1, text.size() - 2)
             : text;
}

std::string_view without_comment(std::string_view line) {
  const size_t from = is_quoted(line) ? line.find(line[0], 1) : 0;
  return line.starts_with('#')
             ? ""
             : line.substr(0, least(line.find(" #", from), line.find("\t#", from)));
}

}  // namespace

std::string exclusion_line(const std::string& shard, u64 document) {
  const std::string_view quote = shard.find_first_of(" \t,;") == std::string::npos
                                     ? ""
                                     : (shard.find('"') == std::string::npos ? "\"" : "'");
  if (printable(shard) != shard || !is_utf8(shard) ||
      (!quote.empty() && shard.find(quote) != std::string::npos))
    throw DataError(shard, "", "a list of exclusions cannot spell this path");
  return cat(quote, shard, quote, " ", document, "\n");
}

void read_exclusion_list(const std::string& path,
                         const std::function<void(std::string_view, u64)>& visit) {
  const std::string text = read_text_file(path, kLongestList);
  std::vector<Fault> faults;
  u64 number = 0;
  bool is_first = true;
  for (const std::string_view whole : split_at(text, '\n')) {
    ++number;
    const std::string_view line = without_separators(without_comment(trim(whole)));
    if (line.empty() || faults.size() == kMostFaults) continue;
    const size_t gap = line.find_last_of(kSeparators);
    const std::string_view document = unquoted(line.substr(gap + 1));
    if (std::exchange(is_first, false) &&
        strcasecmp(std::string(document).c_str(), "document") == 0)
      continue;
    try {
      if (gap == std::string_view::npos) throw BadValue("a line is `shard document`");
      visit(unquoted(without_separators(line.substr(0, gap))),
            parse_count(document, {0, UINT64_MAX}));
    } catch (const BadValue& error) {
      faults.push_back({path, cat("line ", number), error.what()});
    }
  }
  throw_if_any(std::move(faults));
}

}  // namespace corpuscat
