#include "attributes/corpus_rules.hpp"

namespace corpuscat {
namespace {

/// A later `repeat` or `group_by` takes the place of an earlier one.
void add_rules(const SelectionRules& given, CorpusRules& rules) {
  for (const std::string& path : given.attributes) {
    if (std::ranges::count(rules.sources, path) == 0) rules.sources.push_back(path);
  }
  if (given.where) rules.where.push_back(&*given.where);
  if (!given.repeat.empty()) rules.repeat = given.repeat;
  if (!given.group_by.empty()) rules.group_by = given.group_by;
}

void list_names(CorpusRules& rules) {
  const auto add = [&](const std::string& name) {
    if (rules.number_of(name) == rules.names.size()) rules.names.push_back(name);
  };
  for (const Condition* condition : rules.conditions()) {
    for (const AttributeName& attribute : condition->attributes()) add(attribute.name);
  }
  for (const Grouping& level : rules.group_by) add(level.attribute);
  if (!rules.split_by.empty()) add(rules.split_by);
}

}  // namespace

std::vector<const Condition*> CorpusRules::conditions() const {
  std::vector<const Condition*> all = where;
  for (const RepeatRule& rule : repeat) all.push_back(&rule.where);
  return all;
}

std::vector<CorpusRules> rules_of_corpora(const Recipe& recipe, const Inventory& inventory) {
  std::map<std::pair<u64, std::string_view>, const SelectionRules*> own_rules;
  for (u64 m = 0; m < recipe.mixtures.size(); ++m) {
    for (const CorpusRecipe& corpus : recipe.mixtures[m].corpora) {
      if (!corpus.selection.empty()) own_rules[{m, corpus.name}] = &corpus.selection;
    }
  }
  std::vector<CorpusRules> all;
  for (const Corpus& corpus : inventory.corpora) {
    const Mixture& mixture = recipe.mixtures[corpus.mixture];
    CorpusRules& rules = all.emplace_back();
    // A named validation set must stay the same while filters are tried on the training data.
    if (mixture.is_validation_set()) {
      rules.sources = recipe.selection.attributes;
    } else {
      add_rules(recipe.selection, rules);
    }
    if (const auto own = own_rules.find({corpus.mixture, corpus.name}); own != own_rules.end())
      add_rules(*own->second, rules);
    if (mixture.split.empty() && recipe.splits_by_attribute()) rules.split_by = *recipe.split_by;
    list_names(rules);
  }
  return all;
}

}  // namespace corpuscat
