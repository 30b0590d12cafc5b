#include "pipeline/forecast.hpp"

#include <cmath>
#include <map>

#include "base/text.hpp"
#include "catalog/describe.hpp"
#include "pipeline/reading_advice.hpp"
#include "pipeline/warnings.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

constexpr u64 kGiB = u64{1} << 30;

/// Collective. The tokens of the excluded documents of each shard that has any.
std::map<const Shard*, u64> excluded_tokens(const Job& job, const Inventory& inventory) {
  std::vector<const Shard*> shards;
  std::vector<u64> sums;
  const Range mine = inventory.lengths.mine();
  for (const u64 document : inventory.excluded) {
    if (const Shard* shard = &inventory.shard_of(document);
        shards.empty() || shards.back() != shard) {
      shards.push_back(shard);
      sums.push_back(0);
    }
    if (document - mine.begin < mine.size())
      sums.back() += inventory.lengths.local()[document - mine.begin];
  }
  job.comm.sum(sums);
  std::map<const Shard*, u64> tokens;
  for (u64 i = 0; i < shards.size(); ++i) tokens[shards[i]] = sums[i];
  return tokens;
}

Json data_json(const Inventory& inventory, const std::map<const Shard*, u64>& excluded) {
  DataCounts all;
  Json corpora = Json::array();
  for (const Corpus& corpus : inventory.corpora) {
    DataCounts own;
    for (const Shard& shard : inventory.shards_of(corpus)) {
      if (shard.is_retired()) continue;
      const ShardFacts& facts = shard.facts();
      DataCounts counts{1, facts.documents, facts.tokens, 0, 0, is_tokens(facts.token_type)};
      if (const auto found = excluded.find(&shard); found != excluded.end()) {
        counts.excluded_documents =
            std::ranges::lower_bound(inventory.excluded, shard.first_document + facts.documents) -
            std::ranges::lower_bound(inventory.excluded, shard.first_document);
        counts.excluded_tokens = found->second;
      }
      own.add(counts);
      if (!shard.is_repeat) all.add(counts);
    }
    corpora.push_back(own.describe(corpus.name));
  }
  Json facts = all.describe();
  facts["corpora"] = std::move(corpora);
  return facts;
}

/// Estimates the bytes that a rank holds at its peak. docs/cluster.md has the terms.
struct MemoryModel {
  u64 spread = 0;   ///< The ranks share these bytes evenly.
  u64 on_one = 0;   ///< The largest corpus needs these where one rank orders it.
  u64 on_each = 0;  ///< Every rank needs these, whatever its share.

  explicit MemoryModel(const PlannedBuild& build) {
    const Recipe& recipe = build.recipe;
    const Inventory& inventory = build.data.inventory;
    const bool lists_documents = recipe.split || !inventory.excluded.empty();
    u64 indexing = (lists_documents ? 12 : 4) * inventory.documents;
    for (const SplitPlan& plan : build.splits) {
      const bool is_per_corpus = plan.segments.size() > 1 || recipe.packing == Packing::kBestFit;
      std::vector<u64> own(plan.request.corpora.size());
      for (const Segment& segment : plan.segments) {
        indexing += segment.samples() * width_for(own.size() - 1);
        for (u64 c = 0; c < own.size(); ++c) {
          const StreamCounts& stream = segment.streams[c];
          if (is_per_corpus)
            own[c] += 12 * stream.documents + 12 * stream.positions + 40 * stream.pieces +
                      24 * stream.rows;
          if (recipe.order == Order::kMegatron) own[c] += 4 * (stream.positions + stream.shuffled);
        }
      }
      indexing += total_of(own);
      on_one = most(on_one, std::ranges::max(own));
    }
    if (recipe.splits_by_content.value_or(false)) indexing += inventory.documents;
    spread = 8 * inventory.extents + most(8 * (inventory.documents + inventory.extents), indexing);
    on_each = (u64{80} << 20) + kBytesPerFile * inventory.shards.size();
  }

  u64 peak(u64 ranks) const { return on_each + most(on_one, spread / ranks); }

  static constexpr u64 kBytesPerFile = 366;
};

/// Asks for the fewest nodes of two ranks that stay within 64 GiB and half an hour, by cautious
/// rates.
std::string sbatch_line(const MemoryModel& memory, u64 shards, u64 catalog_bytes,
                        const std::string& arguments) {
  const double seconds =
      1e-4 * static_cast<double>(shards) + static_cast<double>(catalog_bytes) / 100e6;
  u64 nodes = 1;
  while (nodes < 64 &&
         (memory.spread / nodes > 24 * kGiB || seconds / static_cast<double>(nodes) > 900))
    nodes *= 2;
  const u64 minutes = 10 + static_cast<u64>(2 * seconds / static_cast<double>(nodes) / 60);
  // Arrays spill past half of a rank's share.
  return cat("sbatch --nodes=", nodes,
             " --ntasks-per-node=2 --mem=", ceil_div(4 * memory.peak(2 * nodes), kGiB),
             "G --time=", minutes, " slurm/build-cpu.sbatch", arguments);
}

}  // namespace

Json forecast(const Job& job, const PlannedBuild& build, u64 catalog_bytes,
              const std::string& arguments) {
  const Inventory& inventory = build.data.inventory;
  const auto excluded = excluded_tokens(job, inventory);
  if (!job.comm.is_root()) return {};
  Json facts = data_json(inventory, excluded);
  facts["splits"] = planned_splits(build);
  facts["training_tokens"] = training_tokens(facts["splits"]);
  const MemoryModel memory(build);
  facts.update(
      {{"catalog_bytes", catalog_bytes},
       {"ranks", job.comm.size()},
       {"peak_memory_bytes", memory.peak(job.comm.size())},
       {"sbatch", sbatch_line(memory, inventory.shards.size(), catalog_bytes, arguments)}});
  facts.update(reading_advice(build));
  facts["warnings"] = warnings_of(build);
  if (Json changes = build.changes(); !changes.is_null()) facts["changes"] = std::move(changes);
  return facts;
}

std::string forecast_text(const Json& facts) {
  std::string text = mixture_tables(facts).substr(1);
  text += "\n" + totals_text(facts);
  text += cat("catalog   about ", rounded(facts["catalog_bytes"]), "B\nmemory    about ",
              rounded(facts["peak_memory_bytes"]), "B at the peak, on ",
              facts["ranks"] == 1 ? "one rank" : cat("each of ", facts["ranks"], " ranks"),
              "\nsubmit    ", printable(facts["sbatch"].get<std::string>()), "\n");
  text += reading_advice_text(facts);
  for (const std::string& warning : first_warnings(facts["warnings"]))
    text += cat("warning   ", printable(warning), "\n");
  if (facts.contains("changes")) text += changes_text(facts["changes"]);
  return text;
}

}  // namespace corpuscat
