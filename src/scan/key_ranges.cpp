#include "scan/key_ranges.hpp"

#include <algorithm>
#include <bitset>
#include <cctype>

#include "base/types.hpp"

namespace corpuscat {

std::vector<std::string> cuts_after(const std::vector<std::string>& names,
                                    const std::string& prefix, const std::string& until) {
  if (names.size() < 2) return {};
  const std::string& first = names.front();
  const std::string& last = names.back();
  const u64 shared =
      std::mismatch(first.begin(), first.end(), last.begin(), last.end()).first - first.begin();
  std::bitset<128> letters;
  for (const std::string& name : names) {
    for (u64 at = shared; at < least(name.size(), shared + 2); ++at) {
      if (std::isalnum(static_cast<u8>(name[at])) != 0) letters.set(static_cast<u8>(name[at]));
    }
  }
  constexpr u64 kMostCuts = 64;
  std::vector<std::string> cuts;
  for (u64 at = shared; at-- > prefix.size() && cuts.size() < kMostCuts;) {
    const auto own = static_cast<u8>(last[at]);
    if (own >= letters.size() || !letters[own]) continue;
    for (u64 letter = own + 1; letter < letters.size(); ++letter) {
      std::string cut = last.substr(0, at) + static_cast<char>(letter);
      if (!until.empty() && cut >= until) return cuts;
      if (letters[letter]) cuts.push_back(std::move(cut));
    }
  }
  return cuts;
}

}  // namespace corpuscat
