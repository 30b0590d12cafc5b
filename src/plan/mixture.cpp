#include "plan/mixture.hpp"

#include <cmath>
#include <iomanip>
#include <numeric>
#include <unordered_map>

#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "index/blend.hpp"
#include "recipe/settings.hpp"

namespace corpuscat {
namespace {

double sum_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

/// The shares of `samples` that are nearest to `weights`, and give no corpus more than its `room`.
std::vector<double> fitted(const std::vector<double>& weights, const std::vector<double>& room,
                           double samples) {
  std::vector<u64> order;
  for (u64 c = 0; c < weights.size(); ++c) {
    if (weights[c] > 0) order.push_back(c);
  }
  std::ranges::stable_sort(order, {}, [&](u64 c) { return room[c] / weights[c]; });
  std::vector<double> shares(weights.size());
  double weight_left = sum_of(weights);
  double left = samples;
  for (const u64 c : order) {
    const double taken = std::min(room[c], left * weights[c] / weight_left);
    shares[c] = taken / samples;
    left -= taken;
    weight_left -= weights[c];
  }
  return shares;
}

}  // namespace

MixturePlanner::MixturePlanner(const Recipe& recipe, const Inventory& inventory,
                               const SplitRequest& request, std::vector<Tally> sizes,
                               Journal& journal)
    : recipe_(recipe),
      inventory_(inventory),
      request_(request),
      sizes_(std::move(sizes)),
      journal_(journal),
      epochs_(request.corpora.size()) {
  for (u64 c = 0; c < epochs_.size(); ++c) has_weights_ = has_weights_ || corpus(c).weight > 0;
}

void MixturePlanner::count_kept(const Segment& kept) {
  for (u64 c = 0; c < epochs_.size(); ++c) {
    const StreamCounts& stream = kept.streams[c];
    if (stream.samples != 0)
      epochs_[c] += static_cast<double>(stream.samples) /
                    samples_per_epoch(stream.documents, stream.tokens,
                                      kept.seq_len + (kept.is_best_fit ? 1 : 0));
  }
}

const Mix& MixturePlanner::mix_of(const Phase& phase) const {
  static const Mix none;
  if (!phase.mix.empty()) return phase.mix;
  return corpus(0).mixture == 0 ? recipe_.mix : none;
}

std::vector<double> MixturePlanner::by_name(const std::map<std::string, double>& values,
                                            const Origin& origin) const {
  std::vector<std::string> names;
  std::vector<double> result;
  auto unknown = values;
  for (u64 c = 0; c < epochs_.size(); ++c) {
    const auto entry = unknown.extract(names.emplace_back(corpus(c).name));
    result.push_back(entry ? entry.mapped() : 0);
  }
  if (!unknown.empty())
    origin.fail(cat("there is no corpus '", unknown.begin()->first, "'",
                    suggestion(unknown.begin()->first, names)));
  if (std::ranges::max(result) == 0) origin.fail("every weight is zero");
  return result;
}

/// The epochs that a phase names count from its start. Those of a recipe without phases count from
/// the start of the run, so what a parent has served is taken off.
std::vector<double> MixturePlanner::samples_of_epochs(const Phase& phase,
                                                      const EpochSamples& available) const {
  const Mix& mix = mix_of(phase);
  std::vector<double> samples = by_name(mix.epochs, mix.origin);
  // A concatenated sample also holds the first token of the next.
  const double slack =
      recipe_.packing == Packing::kConcat ? 0.5 / static_cast<double>(*phase.seq_len) : -1e-6;
  for (u64 c = 0; c < samples.size(); ++c) {
    const double epochs = samples[c] - (recipe_.phases.empty() ? epochs_[c] : 0);
    samples[c] = std::max(0.0, std::floor(epochs * available.per_epoch[c] - slack));
  }
  if (sum_of(samples) >
      static_cast<double>(least(kMostSamples, kMostTokens / phase.seq_len.value_or(1))))
    mix.origin.fail("these epochs are past the limit of 2^40 samples or 2^60 tokens");
  return samples;
}

std::optional<u64> MixturePlanner::budget(const Phase& phase, const EpochSamples& available) const {
  if (request_.name != "train") return phase.samples;
  if (phase.samples)  // A run without phases has its budget settled already.
    return recipe_.phases.empty() ? *phase.samples : recipe_.in_whole_batches(*phase.samples);
  if (mix_of(phase).epochs.empty()) return std::nullopt;
  const auto samples = static_cast<u64>(sum_of(samples_of_epochs(phase, available)));
  return samples - samples % recipe_.global_batch.value_or(1);  // Rounding up might pass a cap.
}

std::vector<double> MixturePlanner::requested_weights(const Phase& phase,
                                                      const EpochSamples& available,
                                                      bool has_budget) const {
  const Mix& mix = mix_of(phase);
  if (!mix.weights.empty()) return by_name(mix.weights, mix.origin);
  if (!mix.epochs.empty() && request_.name == "train") return samples_of_epochs(phase, available);
  std::vector<double> sizes;
  for (u64 c = 0; c < epochs_.size(); ++c)
    sizes.push_back(static_cast<double>(recipe_.packs() ? sizes_[c].tokens : sizes_[c].documents));
  std::vector<double> weights = mix.epochs.empty() ? sizes : by_name(mix.epochs, mix.origin);
  const double largest = std::max(1.0, std::ranges::max(sizes));
  for (u64 c = 0; c < sizes.size(); ++c) {
    if (mix.temperature) {
      // Libraries differ in the last bit of a power, which single precision drops.
      weights[c] = static_cast<float>(std::pow(sizes[c] / largest, 1 / *mix.temperature));
    } else if (!mix.epochs.empty()) {
      weights[c] *= sizes[c];
    } else if (has_weights_ || !has_budget) {
      // One pass ends with every sample taken only if the weights are the sample counts themselves.
      weights[c] =
          has_weights_ ? corpus(c).weight.value_or(0) : static_cast<double>(available.rest[c]);
    }
  }
  return weights;
}

std::string MixturePlanner::shape_advice(u64 number) const {
  const auto shards = inventory_.shards_of(corpus(number));
  const auto has_other_shape = [&](const Shard& shard) {
    return shard.facts().fingerprint != shards[0].facts().fingerprint;
  };
  if (!request_.share || !recipe_.divides() || recipe_.splits_by_content.value_or(false) ||
      shards.size() < 2 || std::ranges::any_of(shards, has_other_shape))
    return "";
  return ". Its shards have one shape, and so all draw the same splits; --split-by content would "
         "not";
}

std::vector<double> MixturePlanner::usable_weights(const Phase& phase,
                                                   const EpochSamples& available,
                                                   std::optional<u64> samples) const {
  const u64 needed = recipe_.packing == Packing::kConcat ? *phase.seq_len + 1 : 1;
  const bool is_given = !mix_of(phase).weights.empty() || (has_weights_ && mix_of(phase).empty());
  std::vector<double> weights = requested_weights(phase, available, samples.has_value());
  std::vector<Fault> faults;
  for (u64 c = 0; c < weights.size(); ++c) {
    const Tally tally = sizes_[c];
    if ((recipe_.packs() ? tally.tokens : tally.documents) >= needed) continue;
    const bool is_wanted = is_given ? weights[c] > 0 : corpus(c).weight != 0;
    weights[c] = 0;
    if (!is_wanted || samples == 0) continue;
    const std::string cause =
        cat("corpus '", corpus(c).name, "' is too small for one sample: it has ",
            recipe_.packs() ? counted(tally.tokens, "token") : "no document", " in the ",
            request_.name, " split, and a sample takes ", with_commas(needed));
    if (recipe_.skip_small) {
      journal_.warn("corpora that are too small", cause + "; it is left out there");
    } else {
      faults.push_back(
          corpus(c).origin.fault(cause + "; --skip-small leaves it out" + shape_advice(c)));
    }
  }
  throw_if_any(std::move(faults));
  if (!mix_of(phase).epochs.empty() && sum_of(epochs_) > 0 && samples > 0 &&
      std::ranges::max(weights) == 0)
    mix_of(phase).origin.fail(
        "the run has had these epochs before --at-sample, so they weigh nothing");
  const bool may_be_spent = !samples && sum_of(epochs_) > 0;
  if (std::ranges::max(weights) == 0 && samples != 0 && !may_be_spent) {
    corpus(0).origin.fail(cat("the ", request_.name,
                              " split is too small for one sample: no corpus with a weight has ",
                              counted(needed, recipe_.packs() ? "token" : "document"), " in it"));
  }
  return weights;
}

void MixturePlanner::check_caps(const Phase& phase, const EpochSamples& available,
                                const std::vector<double>& weights,
                                const std::vector<u64>& drawn) const {
  std::unordered_map<std::string_view, double> own_caps;
  for (const CorpusRecipe& given : recipe_.mixtures[corpus(0).mixture].corpora) {
    if (given.max_epochs) own_caps[given.name] = *given.max_epochs;
  }
  std::vector<Fault> faults;
  std::vector<double> room;
  double most_samples = 0;
  const std::string when = phase.name.empty() ? "" : cat(" by the end of phase '", phase.name, "'");
  for (u64 c = 0; c < weights.size(); ++c) {
    const double cap = own_caps.contains(corpus(c).name) ? own_caps[corpus(c).name]
                                                         : recipe_.max_epochs.value_or(INFINITY);
    const double left = weights[c] > 0 ? (cap - epochs_[c]) * available.per_epoch[c] : 0;
    const auto taken = static_cast<double>(drawn[c]);
    // The blend may be a sample ahead of a weight, and a weight is printed to nine digits.
    most_samples += room.emplace_back(std::max(0.0, std::floor(left * (1 - 1e-8)) - 1));
    if (taken == 0 || taken <= left + 1e-3) continue;
    faults.push_back(corpus(c).origin.fault(cat(
        "corpus '", corpus(c).name, "' would be read ", std::setprecision(4),
        epochs_[c] + taken / available.per_epoch[c], " times", when, ", past its cap of ", cap)));
  }
  if (faults.empty()) return;
  const double samples = std::min(most_samples, static_cast<double>(total_of(drawn)));
  std::string advice;
  const std::vector<double> shares = fitted(weights, room, samples);
  for (u64 c = 0; c < shares.size() && samples > 0; ++c)
    advice += cat(c == 0 ? "" : ",", corpus(c).name, "=", std::setprecision(9), shares[c]);
  const std::string budget = most_samples > samples
                                 ? ""
                                 : cat("no weights fit ", counted(total_of(drawn), "sample"),
                                       "; for ", with_commas(static_cast<u64>(samples)), " ");
  faults.push_back({"max_epochs", "",
                    samples > 0 ? cat(budget, "these weights would fit: ", advice)
                                : "the caps leave no sample"});
  throw DataError(std::move(faults));
}

SegmentPlan MixturePlanner::plan(const Phase& phase, const EpochSamples& available,
                                 std::optional<u64> samples) const {
  SegmentPlan plan{.weights = usable_weights(phase, available, samples), .is_one_pass = !samples};
  std::vector<u64> rest = available.rest;
  for (u64 c = 0; c < rest.size(); ++c) rest[c] = plan.weights[c] > 0 ? rest[c] : 0;
  plan.samples = samples.value_or(total_of(rest));
  if (!samples && plan.samples > kMostSamples)
    throw DataError(
        "", "",
        cat("one pass over the ", request_.name, " split is past the limit of 2^40 samples"));
  if (std::ranges::max(plan.weights) <= 0) return plan;
  plan.weights = normalize(std::move(plan.weights));
  // With weights that the user chose, one pass ends when the first corpus runs out.
  if (!samples && (has_weights_ || !mix_of(phase).empty())) plan.limits = std::move(rest);
  return plan;
}

void MixturePlanner::count(const Phase& phase, const EpochSamples& available,
                           const std::vector<double>& weights, const std::vector<u64>& drawn) {
  if (request_.name == "train") check_caps(phase, available, weights, drawn);
  for (u64 c = 0; c < epochs_.size(); ++c) {
    if (drawn[c] != 0) epochs_[c] += static_cast<double>(drawn[c]) / available.per_epoch[c];
  }
}

}  // namespace corpuscat
