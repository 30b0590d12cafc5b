#include "recipe/selection_rules.hpp"

#include <set>

#include "base/text.hpp"

namespace corpuscat {
namespace {

void check_grouping(const Grouping& level) {
  const auto fail = [&](const std::string& cause) { level.origin.fail("group_by: " + cause); };
  if (level.attribute.empty()) fail("name an attribute");
  if (!level.edges.empty() && level.quantiles != 0) fail("give edges or quantiles, not both");
  if (level.ranges() > kMostGroups) fail("past the limit of 10,000 groups");
  std::optional<long double> before;
  for (const std::string& edge : level.edges) {
    const std::optional<long double> number = parse_exact_number(edge);
    if (!number) fail(cat("the edge '", edge, "' is not a number"));
    if (edge.size() > 1 && edge[0] == '0' && edge[1] != '.')
      fail(cat("the edge ", edge, " begins with a zero; write a number without commas"));
    if (before && number <= before) fail(cat("the edges must rise, and ", edge, " does not"));
    before = number;
  }
  if (level.names.empty()) return;
  if (level.ranges() == 0) fail("names need edges or quantiles");
  if (level.names.size() != level.ranges())
    fail(cat("there are ", level.ranges(), " groups, but ", counted(level.names.size(), "name")));
  std::set<std::string_view> seen;
  for (const std::string& name : level.names) {
    if (name.empty() || name.find('/') != std::string::npos)
      fail("a group's name must not be empty or have a slash");
    if (!seen.insert(name).second) fail(cat("a second group is named '", name, "'"));
  }
}

}  // namespace

std::string Grouping::name_of_range(u64 number) const {
  if (!names.empty()) return names[number];
  if (quantiles != 0) return cat("q", number + 1);
  if (number == 0) return "under-" + edges[0];
  return number == edges.size() ? "from-" + edges.back()
                                : cat(edges[number - 1], "-to-", edges[number]);
}

void check_groupings(const std::vector<Grouping>& levels) {
  for (const Grouping& level : levels) {
    check_grouping(level);
    if (levels.size() > kMostGroupings) level.origin.fail("group_by: past the limit of 4 levels");
    if (level.quantiles != 0 && &level != &levels.back())
      level.origin.fail("group_by: only the last level may have quantiles");
  }
}

}  // namespace corpuscat
