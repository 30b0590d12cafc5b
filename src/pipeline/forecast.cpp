#include "pipeline/forecast.hpp"

#include <bit>
#include <cmath>
#include <map>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "catalog/describe.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

constexpr u64 kGiB = u64{1} << 30;

Json split_json(const Inventory& inventory, const SplitPlan& plan) {
  std::vector<SegmentCounts> segments;
  for (const Segment& segment : plan.segments) {
    SegmentCounts& counts =
        segments.emplace_back(SegmentCounts{segment.name, segment.seq_len, segment.is_best_fit});
    for (u64 c = 0; c < segment.supplies.size(); ++c)
      counts.corpora.push_back({segment.weights[c], segment.supplies[c].samples,
                                segment.supplies[c].documents, segment.supplies[c].tokens});
  }
  std::vector<std::string_view> names;
  for (u64 c = plan.request.corpora.begin; c < plan.request.corpora.end; ++c)
    names.push_back(inventory.corpora[c].name);
  return describe_split(names, segments);
}

Json data_json(const Inventory& inventory) {
  Json facts = {{"files", 0}, {"documents", 0}, {"tokens", 0}};
  const auto add = [](Json& to, const Shard& shard) {
    to["files"] = to["files"].get<u64>() + 1;
    to["documents"] = to["documents"].get<u64>() + shard.facts().documents;
    if (is_tokens(shard.facts().token_type))
      to["tokens"] = (to["tokens"].is_null() ? 0 : to["tokens"].get<u64>()) + shard.facts().tokens;
  };
  for (const Corpus& corpus : inventory.corpora) {
    Json own = {{"name", corpus.name}, {"files", 0}, {"documents", 0}, {"tokens", nullptr}};
    for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
      if (inventory.shards[s].is_retired()) continue;
      add(own, inventory.shards[s]);
      if (!inventory.shards[s].is_repeat) add(facts, inventory.shards[s]);
    }
    facts["corpora"].push_back(std::move(own));
  }
  return facts;
}

void warn_of_splits(const Json& splits, std::vector<std::string>& warnings) {
  if (splits.size() == 1 && splits.contains("train"))
    warnings.emplace_back(
        "the validation split is empty; --split 99,1 would set some documents aside");
  for (const auto& [name, split] : splits.items()) {
    if (split["samples"] == 0) warnings.push_back(cat("the ", name, " split is empty"));
    for (const Json& corpus : split["corpora"]) {
      const std::string who = cat("corpus '", corpus["name"].get<std::string>(), "'");
      if (corpus["epochs"] > 4)
        warnings.push_back(
            cat(who, " is repeated ", fixed(corpus["epochs"], 1), " times in ", name));
      if (corpus["samples"] == 0 && split["samples"] != 0)
        warnings.push_back(cat(who, " gets no sample in ", name));
    }
  }
}

void warn_of_shards(const Recipe& recipe, const Inventory& inventory,
                    std::vector<std::string>& warnings) {
  std::map<std::pair<u64, u64>, const Shard*> first;
  std::map<TokenType, const Shard*> types;
  for (const Shard& shard : inventory.shards) {
    if (shard.is_retired() || shard.facts().documents == 0) continue;
    if (is_tokens(shard.facts().token_type)) types.emplace(shard.facts().token_type, &shard);
    // Equal lengths say little of shards whose documents are all of one length.
    const bool is_telling = recipe.hashes || shard.is_repeat ||
                            shard.facts().tokens != shard.facts().documents * shard.facts().longest;
    const auto [twin, is_new] =
        first.emplace(std::pair(shard.facts().fingerprint, shard.facts().content_hash), &shard);
    if (is_new || !is_telling) continue;
    warnings.push_back(cat("duplicate shard: ", shard.full_path(),
                           shard.is_repeat
                               ? " is in two corpora"
                               : cat(recipe.hashes ? " has the content of "
                                                   : " has the size and the document lengths of ",
                                     twin->second->full_path())));
  }
  if (types.size() < 2) return;
  std::string text = "mixed token types, which may mean mixed tokenizers:";
  for (const auto& [type, shard] : types) {
    const bool is_signed = type == integer_type(width_of(type), true);
    text +=
        cat(" ",
            type == TokenType::kPerDocument ? "several"
                                            : cat(is_signed ? "int" : "uint", 8 * width_of(type)),
            " in ", shard->full_path(), ";");
  }
  warnings.push_back(text.substr(0, text.size() - 1));
}

/// Bytes that a rank holds at its peak. docs/cluster.md has the terms.
struct MemoryModel {
  u64 spread = 0;  ///< shared evenly by the ranks
  u64 on_one = 0;  ///< what the largest corpus needs where one rank orders it
  u64 on_each = 0;

  MemoryModel(const Recipe& recipe, const Build& build) {
    const Inventory& inventory = build.inventory();
    const bool is_dealt = recipe.split || !inventory.excluded.empty();
    u64 indexing = (is_dealt ? 12 : 4) * inventory.documents;
    for (const SplitPlan& plan : build.splits()) {
      const bool is_carried = plan.segments.size() > 1 || recipe.packing == Packing::kBestFit;
      std::vector<u64> own(plan.request.corpora.size());
      for (const Segment& segment : plan.segments) {
        indexing += segment.samples() * width_for(own.size() - 1);
        for (u64 c = 0; c < own.size(); ++c) {
          const Supply& supply = segment.supplies[c];
          if (is_carried)
            own[c] += 12 * supply.documents + 12 * supply.positions + 40 * supply.pieces +
                      24 * supply.rows;
          if (recipe.order == Order::kMegatron) own[c] += 4 * (supply.positions + supply.shuffled);
        }
      }
      indexing += total_of(own);
      on_one = most(on_one, std::ranges::max(own));
    }
    spread = 8 * inventory.extents + most(8 * (inventory.documents + inventory.extents), indexing);
    on_each = (u64{80} << 20) + kBytesPerFile * inventory.shards.size();
  }

  u64 peak(u64 ranks) const { return on_each + most(on_one, spread / ranks); }

  static constexpr u64 kBytesPerFile = 350;
};

/// The fewest nodes of two ranks that stay within 64 GiB and half an hour, by cautious rates.
std::string sbatch_line(const MemoryModel& memory, const Build& build,
                        const std::string& arguments) {
  const double seconds = 1e-4 * static_cast<double>(build.inventory().shards.size()) +
                         static_cast<double>(build.catalog_bytes()) / 100e6;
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

/// Blocks of about half a megabyte, where a random read costs a request or a decoding.
Json suggested_block(const Recipe& recipe, const Inventory& inventory) {
  u64 bytes = 0;
  u64 documents = 0;
  for (const Shard& shard : inventory.shards) {
    if (!is_remote(inventory.roots[shard.folder->root]) &&
        shard.facts().compression == Compression::kNone)
      continue;
    bytes += shard.facts().bytes;
    documents += shard.facts().documents;
  }
  if (documents == 0 || recipe.shuffle_block != 0 || recipe.order != Order::kNative) return {};
  return std::bit_floor(std::clamp<u64>((u64{1} << 19) / most(1, bytes / documents), 16, 4096));
}

}  // namespace

Json forecast(const Job& job, const Recipe& recipe, const Build& build,
              const std::string& arguments) {
  Json facts = data_json(build.inventory());
  facts["splits"] = Json::object();
  for (const SplitPlan& plan : build.splits())
    facts["splits"][plan.request.name] = split_json(build.inventory(), plan);
  std::vector<std::string> warnings;
  warn_of_splits(facts["splits"], warnings);
  warn_of_shards(recipe, build.inventory(), warnings);
  const MemoryModel memory(recipe, build);
  facts.update({{"catalog_bytes", build.catalog_bytes()},
                {"ranks", job.comm.size()},
                {"peak_memory_bytes", memory.peak(job.comm.size())},
                {"sbatch", sbatch_line(memory, build, arguments)},
                {"suggested_shuffle_block", suggested_block(recipe, build.inventory())},
                {"warnings", warnings}});
  return facts;
}

std::string forecast_text(const Json& facts) {
  constexpr u64 kMostWarnings = 30;
  std::string text = mixture_tables(facts).substr(1);
  text += cat("\ncatalog   about ", rounded(facts["catalog_bytes"]), "B\nmemory    about ",
              rounded(facts["peak_memory_bytes"]), "B at the peak, on ",
              facts["ranks"] == 1 ? "one rank" : cat("each of ", facts["ranks"], " ranks"),
              "\nsubmit    ", printable(facts["sbatch"].get<std::string>()), "\n");
  if (!facts["suggested_shuffle_block"].is_null())
    text += cat("advice    random reads of these shards are slow; --shuffle-block ",
                facts["suggested_shuffle_block"], " keeps reads local\n");
  const Json& warnings = facts["warnings"];
  for (u64 i = 0; i < least(warnings.size(), kMostWarnings); ++i)
    text += cat("warning   ", printable(warnings[i].get<std::string>()), "\n");
  if (warnings.size() > kMostWarnings)
    text += cat("warning   ", with_commas(warnings.size() - kMostWarnings),
                " more, which --json lists\n");
  return text;
}

}  // namespace corpuscat
