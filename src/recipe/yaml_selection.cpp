#include "base/text.hpp"
#include "recipe/values.hpp"
#include "recipe/yaml_reader.hpp"

namespace corpuscat {
namespace {

using YAML::Node;

Condition read_condition(const YamlReader& reader, const Node& node) {
  if (reader.has_tag(node)) throw BadValue("write 'not' as a word, and not as '!'");
  if (node.IsSequence()) throw BadValue("give one condition; join several with 'and' or 'or'");
  return parse_condition(text_of(node), reader.origin(node));
}

RepeatRule read_repeat_rule(YamlReader& reader, const Node& node) {
  RepeatRule rule{parse_condition("true", reader.origin(node))};
  const auto read_times = [&](const Node& value) {
    rule.times = parse_weight(text_of(value), "number of times");
    if (rule.times > kMostCopies) throw BadValue("past the limit of 100 times");
  };
  if (node.IsScalar()) return read_times(node), rule;
  reader.read_map(
      node, {{"where", [&](const Node& value) { rule.where = read_condition(reader, value); }},
             {"times", read_times}});
  if (!node["times"]) throw BadValue("the key 'times' is missing");
  return rule;
}

Grouping read_grouping(YamlReader& reader, const Node& node) {
  Grouping level{.origin = reader.origin(node)};
  const auto into = [&](std::vector<std::string>& list) -> YamlReader::Handler {
    return [&reader, &list](const Node& value) {
      if (value.IsSequence() && value.size() == 0) throw BadValue("the list is empty");
      reader.each(value, [&](const Node& item) { list.push_back(text_of(item)); });
    };
  };
  YamlReader::Keys keys = {
      {"attribute", [&](const Node& value) { level.attribute = text_of(value); }},
      {"edges", into(level.edges)},
      {"names", into(level.names)},
      {"quantiles", [&](const Node& value) {
         level.quantiles = parse_count(text_of(value), {1, kMostGroups + 1});
       }}};
  node.IsMap() ? reader.read_map(node, keys) : keys["attribute"](node);
  return level;
}

}  // namespace

YamlReader::Keys selection_keys(YamlReader& reader, SelectionRules& rules) {
  YamlReader::Keys keys;
  keys["attributes"] = [&](const Node& node) {
    reader.each(node, [&](const Node& item) { rules.attributes.push_back(reader.path_of(item)); });
  };
  keys["where"] = [&](const Node& node) { rules.where = read_condition(reader, node); };
  keys["repeat"] = [&](const Node& node) {
    if (node.IsSequence() && node.size() > kMostRepeatRules)
      throw BadValue("past the limit of 100 rules");
    reader.each(node,
                [&](const Node& item) { rules.repeat.push_back(read_repeat_rule(reader, item)); });
  };
  keys["group_by"] = [&](const Node& node) {
    reader.each(node,
                [&](const Node& item) { rules.group_by.push_back(read_grouping(reader, item)); });
    check_groupings(rules.group_by);
  };
  return keys;
}

}  // namespace corpuscat
