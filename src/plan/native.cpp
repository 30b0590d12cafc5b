#include "plan/native.hpp"

#include <bit>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "recipe/settings.hpp"

namespace corpuscat {
namespace {

/// A corpus is its files joined, so a file is read in proportion to its tokens, whatever its
/// weight.
void warn_of_lost_weights(const Inventory& inventory, const Corpus& corpus, Journal& journal) {
  constexpr double kFar = 0.1;  // of the corpus's samples come from other files than asked
  const auto shards =
      std::span(inventory.shards).subspan(corpus.shards.begin, corpus.shards.size());
  if (shards.size() < 2 || !shards[0].source->weight || corpus.weight == 0 || corpus.tokens == 0)
    return;
  std::map<const Source*, u64> tokens;
  for (const Shard& shard : shards) tokens[shard.source] += shard.facts.tokens;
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

/// In one pass.
u64 samples_in(const Stream& stream, u64 seq_len) {
  return seq_len == 0 ? stream.documents : (most(stream.tokens, 1) - 1) / seq_len;
}

void refuse_text(const Inventory& inventory) {
  std::vector<Fault> faults;
  for (const Corpus& corpus : inventory.corpora) {
    const auto shards =
        std::span(inventory.shards).subspan(corpus.shards.begin, corpus.shards.size());
    const auto is_text = [](const Shard& shard) { return !is_tokens(shard.facts.token_type); };
    const auto count = static_cast<u64>(std::ranges::count_if(shards, is_text));
    if (count == 0) continue;
    faults.push_back(
        {inventory.full_path(*std::ranges::find_if(shards, is_text)), "",
         cat("text cannot be packed, and corpus '", corpus.name, "' has ", counted(count, "shard"),
             " of it; give --packing none, or --exclude them")});
  }
  throw_if_any(std::move(faults));
}

}  // namespace

NativeOrdering::NativeOrdering(const Job& job, const Device& device, const Recipe& recipe,
                               const Inventory& inventory)
    : job_(job), device_(device), recipe_(recipe), inventory_(inventory) {
  if (recipe.packs) fail_together(job.comm, [&] { refuse_text(inventory); });
  for (const Corpus& corpus : inventory.corpora)
    warn_of_lost_weights(inventory, corpus, job.journal);
  if (recipe.split && std::ranges::count(*recipe.split, 0.0) < 2) deal_documents();
  const std::vector<SplitRequest> requests = requested_splits(recipe, inventory);
  std::vector<std::vector<double>> weights;
  fail_together(job.comm, [&] {
    std::vector<Fault> faults;
    for (const SplitRequest& request : requests) weights.push_back(weigh(request, faults));
    throw_if_any(std::move(faults));
  });
  for (u64 s = 0; s < requests.size(); ++s)
    splits_.push_back(plan(requests[s], std::move(weights[s])));
}

void NativeOrdering::deal_documents() {
  const auto [train, valid, test] = *recipe_.split;
  const auto bound = [sum = train + valid + test](double share) {
    return static_cast<u64>(share / sum * static_cast<double>(SplitRule::kScale));
  };
  std::vector<DocumentRun> runs;
  u64 largest = 0;
  const Range corpora = inventory_.corpora_of(0);
  for (u64 c = corpora.begin; c < corpora.end; ++c) {
    const Corpus& corpus = inventory_.corpora[c];
    largest = most(largest, corpus.documents.size());
    for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
      const Shard& shard = inventory_.shards[s];
      runs.push_back({shard.first_document, shard.facts.documents, shard.facts.fingerprint, 0,
                      shard.first_document - corpus.documents.begin, c});
      length_bits_ = most(length_bits_, std::bit_width(shard.facts.longest));
    }
  }
  fail_together(job_.comm, [&] {
    if (largest >> (64 - length_bits_) == 0) return;
    throw DataError("--split", "",
                    "a corpus's documents times its longest document is past the limit of 2^64");
  });
  dealt_.emplace(job_, device_, inventory_.lengths, runs, corpora.end,
                 SplitRule{bound(train), bound(train + valid)});
  job_.journal.lap("split");
}

std::vector<Stream> NativeOrdering::supplies(const SplitRequest& request) const {
  std::vector<Stream> streams;
  u64 pooled = 0;
  for (u64 c = request.corpora.begin; c < request.corpora.end; ++c) {
    const Corpus& corpus = inventory_.corpora[c];
    const Tally tally = is_dealt(request) ? dealt_->tally(c, *request.share)
                                          : Tally{corpus.documents.size(), corpus.tokens};
    streams.push_back({.key = stream_key(recipe_.seed, request.name, corpus.name),
                       .documents = tally.documents,
                       .tokens = tally.tokens,
                       .pool_start = is_dealt(request) ? pooled : corpus.documents.begin});
    pooled += tally.documents;
  }
  return streams;
}

std::vector<double> NativeOrdering::weigh(const SplitRequest& request,
                                          std::vector<Fault>& faults) const {
  const u64 seq_len = recipe_.seq_len.value_or(0);
  const u64 faults_before = faults.size();
  std::vector<double> weights;
  for (const Stream& stream : supplies(request)) {
    const Corpus& corpus = inventory_.corpora[request.corpora.begin + weights.size()];
    const u64 samples = samples_in(stream, seq_len);
    // One pass ends with every sample taken only if the weights are the sample counts themselves.
    weights.push_back(corpus.weight.value_or(
        static_cast<double>(request.samples && recipe_.packs ? stream.tokens : samples)));
    if (samples > 0 || corpus.weight == 0 || request.samples == 0) continue;
    weights.back() = 0;
    const std::string cause =
        cat("corpus '", corpus.name, "' is too small for one sample: it has ",
            recipe_.packs ? counted(stream.tokens, "token") : "no document", " in the ",
            request.name, " split, and a sample takes ", with_commas(seq_len + 1));
    if (recipe_.skip_small) {
      job_.journal.warn("corpora that are too small", cause + "; it is left out there");
    } else {
      faults.push_back(corpus.origin.fault(cause + "; --skip-small leaves it out"));
    }
  }
  if (std::ranges::max(weights) == 0 && faults.size() == faults_before && request.samples != 0) {
    faults.push_back(inventory_.corpora[request.corpora.begin].origin.fault(cat(
        "the ", request.name, " split is too small for one sample: no corpus with a weight has ",
        counted(seq_len + 1, recipe_.packs ? "token" : "document"), " in it")));
  }
  return weights;
}

SplitPlan NativeOrdering::plan(const SplitRequest& request, std::vector<double> weights) const {
  const u64 seq_len = recipe_.seq_len.value_or(0);
  const std::vector<Stream> streams = supplies(request);
  std::vector<u64> supply;
  for (u64 c = 0; c < streams.size(); ++c)
    supply.push_back(weights[c] > 0 ? samples_in(streams[c], seq_len) : 0);
  fail_together(job_.comm, [&] {
    if (request.samples || total_of(supply) <= kMostSamples) return;
    throw DataError(
        "", "",
        cat("one pass over the ", request.name, " split is past the limit of 2^40 samples"));
  });
  if (std::ranges::max(weights) > 0) weights = normalize(std::move(weights));
  const bool runs_until_spent =
      !request.samples && inventory_.corpora[request.corpora.begin].weight;
  SplitPlan plan{request,
                 weights,
                 runs_until_spent
                     ? Blend::until_spent(job_, device_, weights, supply)
                     : Blend(job_, device_, weights, request.samples.value_or(total_of(supply))),
                 {.seq_len = seq_len}};
  for (u64 c = 0; c < streams.size(); ++c)
    plan.streams.add(native_stream(streams[c], seq_len, plan.blend.counts()[c]));
  job_.journal.lap("blend");
  return plan;
}

void NativeOrdering::write(u64 split, const PackSinks& sinks, ArraySink& shuffle) const {
  const SplitPlan& plan = splits_[split];
  if (is_dealt(plan.request)) {
    const DistributedArray<u64> entries = dealt_->pool(*plan.request.share, length_bits_);
    job_.journal.lap("split");
    Pool pool(job_.comm, device_, entries, length_bits_);
    pack(job_, device_, plan.streams, pool, nullptr, sinks);
  } else {
    Pool pool(job_.comm, device_, inventory_.lengths);
    pack(job_, device_, plan.streams, pool, nullptr, sinks);
  }
  job_.journal.lap("pack");
  shuffle_windows(job_, device_, plan.streams, shuffle);
  job_.journal.lap("shuffle");
}

}  // namespace corpuscat
