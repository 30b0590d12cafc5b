#include "scan/filter.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"
#include "formats/formats.hpp"
#include "formats/records.hpp"

namespace corpuscat {

Glob::Glob(std::string_view pattern) : pattern_(pattern) {
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  if (pattern.find('/') == std::string_view::npos) parts_.emplace_back("**");
  for (const std::string_view part : split_at(pattern, '/')) {
    if (!part.empty() && part != ".") parts_.emplace_back(part);
  }
}

Glob::Match Glob::match(std::string_view path) const {
  // `alive[i]` says that the names so far match the first i parts.
  std::vector<bool> alive(parts_.size() + 1);
  alive[0] = true;
  const auto skip_stars = [&] {
    for (size_t i = 0; i + 1 < parts_.size(); ++i) {
      if (alive[i] && parts_[i] == "**") alive[i + 1] = true;
    }
  };
  for (const std::string_view view : split_at(path, '/')) {
    skip_stars();
    const std::string name(view);
    std::vector<bool> next(alive.size());
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (!alive[i]) continue;
      if (parts_[i] == "**") next[i] = true;
      if (fnmatch(parts_[i].c_str(), name.c_str(), 0) == 0) next[i + 1] = true;
    }
    alive = std::move(next);
    if (alive.back()) return Match::kYes;
  }
  return std::find(alive.begin(), alive.end(), true) == alive.end() ? Match::kNo
                                                                    : Match::kPerhapsBelow;
}

bool Glob::matches_shard(std::string_view path) const {
  if (match(path) == Match::kYes) return true;
  const FilePair* pair = pair_with_index(path);
  return pair != nullptr &&
         (match(pair->prefix_of(path)) == Match::kYes || match(pair->data_of(path)) == Match::kYes);
}

void Filter::add(const Globs& globs) {
  for (const std::string& pattern : globs.exclude) exclude_.emplace_back(pattern);
  if (globs.include.empty()) return;
  auto& group = include_.emplace_back();
  for (const std::string& pattern : globs.include) group.emplace_back(pattern);
}

bool Filter::takes_folder(std::string_view path) const {
  const auto covers = [&](const Glob& glob) { return glob.match(path) == Glob::Match::kYes; };
  const auto may_reach = [&](const Glob& glob) { return glob.match(path) != Glob::Match::kNo; };
  return std::ranges::none_of(exclude_, covers) &&
         std::ranges::all_of(
             include_, [&](const auto& group) { return std::ranges::any_of(group, may_reach); });
}

bool Filter::takes_plain_text(std::string_view path) const {
  const auto names_it = [&](const Glob& glob) {
    const std::string_view pattern = glob.pattern();
    // A last star stands for the endings of compressions, as in "*.txt*".
    return is_plain_text_name(pattern.substr(0, pattern.find_last_not_of('*') + 1)) &&
           glob.matches_shard(path);
  };
  return is_plain_text_name(path) && takes_shard(path) &&
         std::ranges::any_of(
             include_, [&](const auto& group) { return std::ranges::any_of(group, names_it); });
}

void Filter::note_exclusions(std::string_view path, bool is_folder,
                             std::set<std::string>& patterns) const {
  for (const Glob& glob : exclude_) {
    if (!patterns.contains(glob.pattern()) &&
        (is_folder ? glob.match(path) == Glob::Match::kYes : glob.matches_shard(path)))
      patterns.insert(glob.pattern());
  }
}

bool Filter::takes_shard(std::string_view path) const {
  const auto matches = [&](const Glob& glob) { return glob.matches_shard(path); };
  return std::ranges::none_of(exclude_, matches) &&
         std::ranges::all_of(
             include_, [&](const auto& group) { return std::ranges::any_of(group, matches); });
}

}  // namespace corpuscat
