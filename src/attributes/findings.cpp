#include "attributes/findings.hpp"

#include "attributes/values.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

constexpr u64 kNoShard = AttributePresence::kNone;

/// Checks the attributes of all corpora, once every rank's findings are added up.
class AttributeChecker {
 public:
  AttributeChecker(const Inventory& inventory, std::span<const CorpusRules> rules,
                   const AttributeSources& sources, std::span<const CorpusFindings> findings)
      : inventory_(inventory), rules_(rules), sources_(sources), findings_(findings) {}

  void run(const Recipe& recipe) {
    for (u64 c = 0; c < rules_.size(); ++c) {
      const CorpusRules& rules = rules_[c];
      for (const Condition* condition : rules.where) add_uses(c, *condition);
      for (const RepeatRule& rule : rules.repeat) add_uses(c, rule.where);
      for (const Grouping& level : rules.group_by)
        add_use(c, {&level, level.attribute},
                [&](const std::string& cause) { return level.origin.fault("group_by: " + cause); });
      if (!rules.split_by.empty())
        add_use(c, {&recipe, rules.split_by}, [](const std::string& cause) {
          return Fault{"--split-by", "", cause + "; it also takes position and content"};
        });
      for (u64 i = 0; i < rules.names.size(); ++i) check_types(c, i), check_side_files(c, i);
    }
    for (const auto& [key, use] : uses_) {
      if (!use.is_found && use.lacking_shard != kNoShard)
        faults_.push_back(use.fault(unknown_cause(key.second, use)));
    }
    throw_if_any(std::move(faults_));
  }

 private:
  using Blame = std::function<Fault(const std::string& cause)>;
  /// One rule's use of one attribute, in all the corpora that the rule is for.
  struct Use {
    Blame fault;
    bool is_found = false;
    u64 lacking_corpus = 0;
    u64 lacking_shard = kNoShard;
  };

  void add_uses(u64 corpus, const Condition& condition) {
    for (const AttributeName& attribute : condition.attributes()) {
      add_use(corpus, {&condition, attribute.name},
              [&condition, offset = attribute.offset](const std::string& cause) {
                return condition.fault_at(offset, cause);
              });
    }
  }

  void add_use(u64 corpus, const std::pair<const void*, std::string>& key, Blame fault) {
    if (key.second == kTokensAttribute) return;
    const AttributePresence& found =
        findings_[corpus].attributes[rules_[corpus].number_of(key.second)];
    Use& use = uses_.try_emplace(key, Use{std::move(fault)}).first->second;
    use.is_found = use.is_found || found.first_with != kNoShard;
    if (use.lacking_shard != kNoShard) return;
    use.lacking_corpus = corpus;
    use.lacking_shard = found.first_without;
  }

  std::string unknown_cause(const std::string& name, const Use& use) const {
    constexpr u64 kMostListed = 20;
    std::vector<ShardTable> tables =
        sources_.given_tables(use.lacking_corpus, use.lacking_shard, nullptr);
    std::ranges::move(sources_.own_tables(use.lacking_shard), std::back_inserter(tables));
    std::vector<std::string> known = {std::string(kTokensAttribute)};
    for (const ShardTable& table : tables) {
      for (const AttributeField& field : table.table->fields()) {
        if (field.is_usable && std::ranges::count(known, field.name) == 0)
          known.push_back(field.name);
      }
    }
    std::string listed;
    for (u64 i = 0; i < least(known.size(), kMostListed); ++i)
      listed += (i == 0 ? "" : ", ") + known[i];
    return cat("there is no attribute '", name, "'", suggestion(name, known), "; ",
               inventory_.shards[use.lacking_shard].full_path(), " has ", listed,
               known.size() > kMostListed ? " and more" : "");
  }

  void check_types(u64 corpus, u64 attribute) {
    const auto& firsts = findings_[corpus].attributes[attribute].first_of_type;
    std::vector<std::string> clauses;
    for (u64 bit = 0; bit < firsts.size(); ++bit) {
      if (firsts.at(bit) != kNoShard)
        clauses.push_back(
            cat(type_in_words(1 << bit), " for ", inventory_.shards[firsts.at(bit)].full_path()));
    }
    if (clauses.size() > 1)
      faults_.push_back(
          {"", "",
           cat("the attribute '", rules_[corpus].names[attribute], "' ", AttributeColumn::kMixed,
               ": it is ", clauses[0], ", and ", clauses[1])});
  }

  void check_side_files(u64 corpus, u64 attribute) {
    const AttributePresence& found = findings_[corpus].attributes[attribute];
    const Range shards = inventory_.corpora[corpus].shards;
    for (u64 s = shards.begin; s < shards.end && !found.trees.empty(); ++s) {
      const Shard& shard = inventory_.shards[s];
      bool has_file = shard.is_retired() || shard.facts().documents == 0;
      for (u64 i = 0; i < found.trees.size(); ++i)
        has_file = has_file || std::ranges::count(sources_.tree(found.trees[i]).files_of(s),
                                                  found.sets[i], &SideFile::set) != 0;
      if (has_file) continue;
      return faults_.push_back(
          {sources_.tree(std::ranges::min(found.trees)).path(), "",
           cat("it has no side file with '", rules_[corpus].names[attribute], "' for ",
               shard.full_path(), ", as it has for other shards of that corpus")});
    }
  }

  const Inventory& inventory_;
  std::span<const CorpusRules> rules_;
  const AttributeSources& sources_;
  std::span<const CorpusFindings> findings_;
  std::map<std::pair<const void*, std::string>, Use> uses_;  ///< These are by rule and attribute.
  std::vector<Fault> faults_;
};

}  // namespace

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
  std::ranges::transform(first_of_type, more.first_of_type, first_of_type.begin(), least);
  for (u64 i = 0; i < more.trees.size(); ++i) add_set(more.trees[i], more.sets[i]);
}

CorpusFindings::CorpusFindings(u64 corpus, const CorpusRules& rules)
    : corpus(corpus),
      where(rules.where.size()),
      repeat(rules.repeat.size()),
      group_by(rules.group_by.size()),
      attributes(rules.names.size()) {}

void CorpusFindings::add(CorpusFindings more) {
  for (const auto count :
       {&CorpusFindings::input, &CorpusFindings::split_by, &CorpusFindings::epoch})
    (this->*count).add(more.*count);
  for (const auto counts :
       {&CorpusFindings::where, &CorpusFindings::repeat, &CorpusFindings::group_by}) {
    for (u64 i = 0; i < (this->*counts).size(); ++i) (this->*counts)[i].add((more.*counts)[i]);
  }
  for (u64 i = 0; i < attributes.size(); ++i) attributes[i].add(more.attributes[i]);
  std::ranges::move(more.drawn, std::back_inserter(drawn));
}

void check_attributes(const Recipe& recipe, const Inventory& inventory,
                      std::span<const CorpusRules> rules, const AttributeSources& sources,
                      std::span<const CorpusFindings> findings) {
  AttributeChecker(inventory, rules, sources, findings).run(recipe);
}

void warn_of_missing_values(const Inventory& inventory, std::span<const CorpusRules> rules,
                            std::span<const CorpusFindings> findings, Journal& journal) {
  for (u64 c = 0; c < rules.size(); ++c) {
    const CorpusFindings& found = findings[c];
    const auto warn = [&](const RuleCount& count, const std::string& rule,
                          std::string_view outcome) {
      if (count.missing == 0) return;
      journal.warn("missing values", cat("in corpus '", inventory.corpora[c].name,
                                         "', a value that ", rule, " needs is missing for ",
                                         counted(count.missing, "document"), "; ", outcome));
    };
    for (u64 i = 0; i < found.where.size(); ++i)
      warn(found.where[i], cat("where '", rules[c].where[i]->text, "'"),
           "they are left out. A test such as 'NAME is missing' decides on them");
    for (u64 i = 0; i < found.repeat.size(); ++i)
      warn(found.repeat[i], cat("repeat '", rules[c].repeat[i].where.text, "'"),
           "they do not match that rule");
    for (u64 i = 0; i < found.group_by.size(); ++i)
      warn(found.group_by[i], cat("group_by '", rules[c].group_by[i].attribute, "'"),
           cat("they are in the group ", kMissingGroup));
    warn(found.split_by, cat("--split-by '", rules[c].split_by, "'"), "they are split by position");
  }
}

}  // namespace corpuscat
