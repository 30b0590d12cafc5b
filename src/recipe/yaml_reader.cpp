#include "recipe/yaml_reader.hpp"

#include <set>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "recipe/text_file.hpp"
#include "recipe/values.hpp"

namespace corpuscat {

std::string text_of(const YAML::Node& node) {
  if (!node.IsScalar())
    throw BadValue(node.IsNull() ? "the value is missing" : "expected one value");
  return node.Scalar();
}

YamlReader::YamlReader(std::string path, std::string_view text)
    : path_(std::move(path)), text_(text), base_(base_of(path_)) {}

bool YamlReader::has_tag(const Node& node) const {
  return text_.substr(least(node.Mark().pos, text_.size())).starts_with('!');
}

std::string YamlReader::path_of(const Node& node) const {
  return absolute(expand_variables(text_of(node)), base_);
}

Origin YamlReader::origin(const Node& node) const {
  return {path_, "line " + std::to_string(std::max(node.Mark().line, 0) + 1)};
}

void YamlReader::guarded(const Node& at, const std::string& key,
                         const std::function<void()>& work) {
  if (faults_.size() >= kMostFaults) return;
  try {
    work();
  } catch (const BadValue& error) {
    faults_.push_back(origin(at).fault(cat(key, key.empty() ? "" : ": ", error.what())));
  } catch (const DataError& error) {
    faults_.insert(faults_.end(), error.faults().begin(), error.faults().end());
  }
}

void YamlReader::each(const Node& node, const Handler& handle) {
  if (!node.IsSequence()) return handle(node);
  for (const Node& item : node) guarded(item, "", [&] { handle(item); });
}

void YamlReader::each_pair(const Node& node,
                           const std::function<void(const Node&, const Node&)>& handle) {
  if (!node.IsMap()) throw BadValue("expected lines of `key: value`");
  std::set<std::string> seen;
  for (const auto& pair : node) {
    guarded(pair.first, pair.first.Scalar(), [&] {
      if (!seen.insert(text_of(pair.first)).second) throw BadValue("the key is given twice");
      handle(pair.first, pair.second);
    });
  }
}

void YamlReader::read_map(const Node& node, const Keys& keys) {
  each_pair(node, [&](const Node& key, const Node& value) {
    if (const auto found = keys.find(key.Scalar()); found != keys.end())
      return found->second(value);
    std::vector<std::string> known;
    for (const auto& entry : keys) known.push_back(entry.first);
    std::string hint = suggestion(key.Scalar(), known);
    if (hint.empty()) {
      for (const std::string& name : known)
        hint += (hint.empty() ? "; the keys here are " : ", ") + name;
    }
    origin(key).fail(cat("unknown key '", key.Scalar(), "'", hint));
  });
}

}  // namespace corpuscat
