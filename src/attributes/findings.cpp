#include "attributes/findings.hpp"

namespace corpuscat {

void AttributePresence::add_set(u64 tree, const std::string& set) {
  for (u64 i = 0; i < trees.size(); ++i) {
    if (trees[i] == tree && sets[i] == set) return;
  }
  trees.push_back(tree);
  sets.push_back(set);
}

void AttributePresence::add(const AttributePresence& more) {
  first_with = least(first_with, more.first_with);
  first_without = least(first_without, more.first_without);
  first_given = least(first_given, more.first_given);
  first_own = least(first_own, more.first_own);
  std::ranges::transform(first_of_type, more.first_of_type, first_of_type.begin(), least);
  for (u64 i = 0; i < more.trees.size(); ++i) add_set(more.trees[i], more.sets[i]);
}

void add_matches(TextMatches& matches, std::span<const ConditionEvaluator::TextMatch> more) {
  matches.resize(most(matches.size(), more.size()));
  for (u64 i = 0; i < more.size(); ++i) matches[i] |= more[i];
}

CorpusFindings::CorpusFindings(u64 corpus, const CorpusRules& rules)
    : corpus(corpus),
      where(rules.where.size()),
      repeat(rules.repeat.size()),
      group_by(rules.group_by.size()),
      attributes(rules.names.size()),
      text_matches(where.size() + repeat.size()) {}

void CorpusFindings::add(CorpusFindings more) {
  for (const auto count :
       {&CorpusFindings::input, &CorpusFindings::split_by, &CorpusFindings::epoch})
    (this->*count).add(more.*count);
  for (const auto counts :
       {&CorpusFindings::where, &CorpusFindings::repeat, &CorpusFindings::group_by}) {
    for (u64 i = 0; i < (this->*counts).size(); ++i) (this->*counts)[i].add((more.*counts)[i]);
  }
  for (u64 i = 0; i < attributes.size(); ++i) attributes[i].add(more.attributes[i]);
  for (u64 i = 0; i < text_matches.size(); ++i) add_matches(text_matches[i], more.text_matches[i]);
  std::ranges::move(more.drawn, std::back_inserter(drawn));
}

}  // namespace corpuscat
