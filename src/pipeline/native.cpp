#include "pipeline/native.hpp"

#include <cmath>
#include <map>

#include "base/text.hpp"
#include "pipeline/carried.hpp"
#include "plan/mixer.hpp"

namespace corpuscat {
namespace {

/// A corpus is its files joined, so a file is read in proportion to its tokens, whatever its
/// weight.
void warn_of_lost_weights(const Inventory& inventory, const Corpus& corpus, Journal& journal) {
  constexpr double kFar = 0.1;  // of the corpus's samples come from other files than asked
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
             " of it; give --packing none, --exclude them, or name a --token-column")});
  }
  throw_if_any(std::move(faults));
}

/// A split of one segment that starts afresh, which the kernels order on all ranks.
Segment plan_plain(const Job& job, const Device& device, const Recipe& recipe,
                   const Inventory& inventory, const SplitRequest& request, const Members& members,
                   const Phase& phase) {
  Streams streams{.seq_len = phase.seq_len.value_or(0), .block = recipe.shuffle_block};
  std::vector<Stream> corpora = members.streams();
  Stock stock;
  for (const Stream& stream : corpora) {
    stock.rest.push_back(recipe.packs() ? (most(stream.tokens, 1) - 1) / streams.seq_len
                                        : stream.documents);
    stock.per_epoch.push_back(samples_per_epoch(stream.documents, stream.tokens, streams.seq_len));
  }
  Mixer mixer(job, device, recipe, inventory, request, members);
  auto [weights, blend] = mixer.blend(phase, stock, mixer.budget(phase, stock));
  for (u64 c = 0; c < corpora.size(); ++c) {
    corpora[c].key =
        stream_key(recipe.seed, request.name, inventory.corpora[request.corpora.begin + c].name);
    streams.add(native_stream(corpora[c], streams.seq_len, blend.counts()[c], streams.block));
  }
  Segment segment =
      streamed_segment(job, std::move(weights), std::move(blend), streams,
                       [&job, &device, members](const Streams& all, const SegmentSinks& sinks) {
                         members.pack(all, sinks.packing);
                         shuffle_windows(job, device, all, sinks.shuffle);
                         job.journal.lap("shuffle");
                       });
  segment.name = phase.name;
  return segment;
}

/// A split with the parent's samples, whatever the recipe asks of it.
SplitPlan keep_split(const Job& job, const Inventory& inventory, SplitRequest request,
                     const Parent& parent) {
  const std::optional<u64> kept = parent.split(request.name)->requested;
  if (request.samples && request.samples != kept)
    job.journal.warn("kept validation",
                     cat("the ", request.name, " split keeps its parent's samples, so the ",
                         with_commas(*request.samples), " that are asked of it have no effect"));
  request.samples = kept;
  return {request, parent.kept_segments(job, inventory, request)};
}

}  // namespace

std::vector<SplitPlan> plan_native(const Job& job, const Device& device, const Recipe& recipe,
                                   const Inventory& inventory, const Parent* parent) {
  if (recipe.packs()) fail_together(job.comm, [&] { refuse_text(inventory); });
  for (const Corpus& corpus : inventory.corpora) {
    if (parent == nullptr) warn_of_lost_weights(inventory, corpus, job.journal);
  }
  std::vector<SplitPlan> splits;
  std::vector<Fault> faults;
  std::shared_ptr<const Members::Deal> deal;
  for (const SplitRequest& request : requested_splits(recipe, inventory)) {
    const bool is_train = request.name == "train";
    const std::vector<Phase> phases =
        is_train && !recipe.phases.empty()
            ? recipe.phases
            : std::vector<Phase>{{.samples = request.samples, .seq_len = recipe.seq_len}};
    if (!is_train && parent != nullptr && recipe.keeps_validation &&
        parent->split(request.name) != nullptr) {
      splits.push_back(keep_split(job, inventory, request, *parent));
      continue;
    }
    const Parent* continued = is_train ? parent : nullptr;
    try {
      const Members members(job, device, recipe, inventory, request,
                            parent != nullptr && parent->splits_by_range(), deal);
      splits.push_back(
          phases.size() == 1 && continued == nullptr && recipe.packing != Packing::kBestFit
              ? SplitPlan{request,
                          {plan_plain(job, device, recipe, inventory, request, members, phases[0])}}
              : plan_carried(job, device, recipe, inventory, request, members, phases, continued));
    } catch (const CollectiveError& error) {
      faults.insert(faults.end(), error.faults().begin(), error.faults().end());
    }
  }
  fail_together(job.comm, [&] { throw_if_any(std::move(faults)); });
  return splits;
}

}  // namespace corpuscat
