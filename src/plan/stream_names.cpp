#include "plan/stream_names.hpp"

#include <fnmatch.h>

#include "base/text.hpp"

namespace corpuscat {

std::vector<std::string> StreamNames::names_of(u64 stream) const {
  const u64 shortest = inventory_.corpora[request_.corpus_of(stream)].name.size();
  std::vector<std::string> names = {request_.name_of(inventory_, stream)};
  while (names.back().size() > shortest)
    names.push_back(names.back().substr(0, names.back().rfind('/')));
  return names;
}

std::vector<const StreamNames::Entry*> StreamNames::match(
    const std::map<std::string, double>& values, const Origin& origin) const {
  std::set<std::string> known;
  for (u64 s = 0; s < request_.streams(); ++s) {
    for (std::string& name : names_of(s)) known.insert(std::move(name));
  }
  std::vector<const Entry*> globs;
  for (const Entry& entry : values) {
    if (known.contains(entry.first)) continue;
    if (entry.first.find_first_of("*?[") == std::string::npos)
      origin.fail(cat("there is no corpus '", entry.first, "'",
                      suggestion(entry.first, {known.begin(), known.end()})));
    globs.push_back(&entry);
  }

  std::vector<const Entry*> entries(request_.streams());
  for (u64 s = 0; s < entries.size(); ++s) {
    if (request_.is_retired(s)) continue;
    const std::vector<std::string> names = names_of(s);
    for (const std::string& name : names) {
      if (const auto found = values.find(name); found != values.end() && entries[s] == nullptr)
        entries[s] = &*found;
    }
    if (entries[s] != nullptr && entries[s]->first == names[0]) continue;
    for (const Entry* glob : globs) {
      const auto matches = [&](const std::string& name) {
        return fnmatch(glob->first.c_str(), name.c_str(), 0) == 0;
      };
      if (std::ranges::none_of(names, matches)) continue;
      if (entries[s] != nullptr)
        origin.fail(cat("both '", entries[s]->first, "' and '", glob->first, "' stand for corpus '",
                        names[0], "'; give it a value under its own name"));
      entries[s] = glob;
    }
  }

  std::set<const Entry*> used(entries.begin(), entries.end());
  for (u64 s = 0; s < entries.size(); ++s) {  // A weight on a retired stream is refused later.
    for (const std::string& name :
         request_.is_retired(s) ? names_of(s) : std::vector<std::string>()) {
      if (const auto found = values.find(name);
          found != values.end() && entries[s] == nullptr && used.insert(&*found).second)
        entries[s] = &*found;
    }
  }
  for (const Entry& entry : values) {
    if (used.contains(&entry) || entry.second == 0) continue;
    origin.fail(known.contains(entry.first)
                    ? cat("each group of '", entry.first, "' has a value of its own")
                    : cat("'", entry.first,
                          "' matches no corpus that lacks a value of its own; a "
                          "corpus here is '",
                          request_.name_of(inventory_, 0), "'"));
  }
  return entries;
}

}  // namespace corpuscat
