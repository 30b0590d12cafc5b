#include "plan/native.hpp"

#include <cmath>
#include <map>

#include "base/text.hpp"

namespace corpuscat {

void warn_of_lost_weights(const Inventory& inventory, const Corpus& corpus, Journal& journal) {
  // The weights are far off if this share of the samples comes from other files than was asked.
  constexpr double kFar = 0.1;
  const auto shards = inventory.shards_of(corpus);
  if (shards.size() < 2 || !shards[0].folder->source->weight || corpus.weight == 0 ||
      corpus.tokens == 0)
    return;
  std::map<const Source*, u64> tokens;
  for (const Shard& shard : shards) tokens[shard.folder->source] += shard.facts().tokens;
  double moved = 0;
  std::tuple<double, const Source*, double, double> worst;
  for (const auto& [source, count] : tokens) {
    const double asked = *source->weight / *corpus.weight;
    const double given = static_cast<double>(count) / static_cast<double>(corpus.tokens);
    moved += std::abs(asked - given) / 2;
    worst = std::max(worst, {std::abs(asked - given), source, asked, given});
  }
  const auto& [gap, source, asked, given] = worst;
  const auto is_unwanted = [](const auto& entry) {
    return entry.first->weight == 0 && entry.second > 0;
  };
  if (moved <= kFar && std::ranges::none_of(tokens, is_unwanted)) return;
  journal.warn(
      "weights far from proportional",
      cat("the weights within corpus '", corpus.name,
          "' are far from proportional to its files' tokens: ", source->path, " has ",
          std::lround(100 * asked), "% of the weight and ", std::lround(100 * given),
          "% of the tokens. Only their sum counts; make a file a corpus of its own to weigh it"));
}

void refuse_text(const Inventory& inventory) {
  std::vector<Fault> faults;
  for (const Corpus& corpus : inventory.corpora) {
    const auto shards = inventory.shards_of(corpus);
    const auto is_text = [](const Shard& shard) { return !is_tokens(shard.facts().token_type); };
    const auto count = static_cast<u64>(std::ranges::count_if(shards, is_text));
    if (count == 0) continue;
    faults.push_back(
        {std::ranges::find_if(shards, is_text)->full_path(), "",
         cat("text cannot be packed, and corpus '", corpus.name, "' has ", counted(count, "shard"),
             " of it; turn it into tokens with `corpuscat tokenize`, or else give --packing none, "
             "--exclude them, or name a --token-column")});
  }
  throw_if_any(std::move(faults));
}

}  // namespace corpuscat
