#pragma once

#include "attributes/evaluator.hpp"
#include "attributes/streams.hpp"

// What reading the attributes finds besides the selection itself: for errors, warnings and reports.
namespace corpuscat {

/// What one rule did to the documents of one corpus.
struct RuleCount {
  u64 documents = 0;
  u64 tokens = 0;
  u64 missing = 0;  ///< A missing value kept it from deciding on this many documents.

  void add(const RuleCount& more) {
    documents += more.documents;
    tokens += more.tokens;
    missing += more.missing;
  }
};

/// Where one attribute of one corpus was found. Shards go by their numbers.
struct AttributePresence {
  static constexpr u64 kNone = UINT64_MAX;

  u64 first_with = kNone;
  u64 first_without = kNone;
  u64 first_given = kNone;  ///< It came from the recipe's `attributes` here.
  u64 first_own = kNone;    ///< It came from the shard's own or kept columns here.
  /// For each `AttributeType`, this is the first shard in which the attribute has it.
  std::array<u64, 3> first_of_type = {kNone, kNone, kNone};
  // These sets of side files had it. Each has the number of its tree.
  std::vector<u64> trees;
  std::vector<std::string> sets;

  void add_set(u64 tree, const std::string& set);
  void add(const AttributePresence& more);
  void fields(auto& archive) {
    archive(first_with, first_without, first_given, first_own, first_of_type, trees, sets);
  }
};

/// One attribute of a document that was drawn for the report.
struct DrawnValue {
  u64 attribute = 0;  ///< This is its number in `CorpusRules::names`.
  u8 copies = 0;
  u8 type = 0;  ///< This is an `AttributeType`, or zero if the value is missing.
  std::string text;

  void fields(auto& archive) { archive(attribute, copies, type, text); }
};

using TextMatches = std::vector<ConditionEvaluator::TextMatch>;
/// Adds what was found of the same condition's steps in other documents.
void add_matches(TextMatches& matches, std::span<const ConditionEvaluator::TextMatch> more);

struct CorpusFindings {
  u64 corpus = 0;
  RuleCount input;  ///< These documents are neither excluded nor retired.
  /// Each `where` has what is left after it, and each `repeat` what it is the first to match.
  std::vector<RuleCount> where;
  std::vector<RuleCount> repeat;
  std::vector<RuleCount> group_by;  ///< These and the next have only `missing`.
  RuleCount split_by;
  RuleCount epoch;  ///< This counts every copy.
  std::vector<AttributePresence> attributes;
  std::vector<DrawnValue> drawn;
  std::vector<TextMatches> text_matches;  ///< Each of `CorpusRules::conditions` has an element.

  CorpusFindings() = default;
  CorpusFindings(u64 corpus, const CorpusRules& rules);
  void add(CorpusFindings more);
  void fields(auto& archive) {
    archive(corpus, input, where, repeat, group_by, split_by, epoch, attributes, drawn,
            text_matches);
  }
};

/// Returns the JSON that a catalog stores as `location/selection`. One in `stride` documents was
/// drawn.
std::string summarize_selection(const Inventory& inventory, std::span<const CorpusRules> rules,
                                std::span<const CorpusFindings> findings,
                                std::span<const QuantileRange> quantiles, u64 stride);

}  // namespace corpuscat
