#include "lineage/schedule.hpp"

#include <map>

#include "base/text.hpp"
#include "catalog/array_names.hpp"

namespace corpuscat {
namespace {

/// `stored` is of a catalog's recipe, and `phase` is resolved.
bool has_same_budget(const Phase& stored, const Phase& phase) {
  if (stored.tokens) return stored.tokens == phase.tokens;
  if (stored.samples) return stored.samples == phase.samples;
  return !phase.samples && stored.mix.epochs == phase.mix.epochs;
}

/// The first sample of each of the parent's phases, and then its number of samples.
std::vector<u64> starts_in(const Parent& parent) {
  const std::vector<Phase>& phases = parent.recipe().phases;
  const std::vector<SegmentTable>& segments = parent.train().segments;
  const Array stored = parent.catalog().optional(arrays::kLocationPhaseStart);
  const auto ancestors = parent.catalog().manifest().value("ancestors", nlohmann::ordered_json());
  const u64 own_cut = ancestors.empty() ? 0 : ancestors[0].at("samples").get<u64>();
  std::vector<u64> starts;
  for (u64 i = 0; i < phases.size(); ++i) {
    // Without that array, the last phases are the last segments. Those that began before the
    // parent's own cut are found by their names, or by the budgets before them.
    const u64 from_end = phases.size() - i;
    const auto named = std::ranges::find(segments, phases[i].name, &SegmentTable::name);
    if (stored.size() != 0 || i == 0) {
      starts.push_back(stored.size() != 0 ? stored[i] : 0);
    } else if (from_end < segments.size() &&
               segments[segments.size() - from_end - 1].samples.begin >= own_cut) {
      starts.push_back(segments[segments.size() - from_end].samples.begin);
    } else if (!phases[i].name.empty() && named != segments.end()) {
      starts.push_back(most(starts.back(), named->samples.begin));
    } else {
      const u64 guess = phases[i - 1].samples
                            ? starts.back() + *phases[i - 1].samples
                            : segments[least(i, segments.size() - 1)].samples.begin;
      starts.push_back(most(starts.back(), least(guess, own_cut)));
    }
  }
  starts.push_back(parent.train().corpus_index.size());
  return starts;
}

/// For each stored phase, its number in `phases` if it is still there. A name says so. A phase
/// without one is known by its number, as long as the budgets before it are the same.
std::vector<std::optional<u64>> counterparts(const std::vector<Phase>& stored,
                                             const std::vector<Phase>& phases) {
  std::multimap<std::string, u64> named;
  for (u64 i = 0; i < phases.size(); ++i) named.emplace(phases[i].name, i);
  std::vector<std::optional<u64>> numbers(stored.size());
  bool is_aligned = true;
  for (u64 i = 0; i < stored.size(); ++i) {
    is_aligned = is_aligned && i < phases.size();
    const auto same = named.lower_bound(stored[i].name);
    if (!stored[i].name.empty() && same != named.end() && same->first == stored[i].name) {
      numbers[i] = named.extract(same).mapped();
    } else if (is_aligned && std::ranges::count(stored, phases[i].name, &Phase::name) == 0) {
      if (has_same_budget(stored[i], phases[i])) numbers[i] = i;  // It was only renamed.
    } else if (is_aligned && phases[i].name.empty()) {
      numbers[i] = i;
    }
    is_aligned = is_aligned && has_same_budget(stored[i], phases[i]);
  }
  return numbers;
}

std::string title_of(const std::vector<Phase>& phases, u64 number) {
  return phases[number].name.empty() ? cat("phase ", number)
                                     : cat("phase '", phases[number].name, "'");
}

}  // namespace

PhaseSchedule::PhaseSchedule(const Recipe& recipe, const Parent* parent, Journal& journal)
    : recipe_(recipe),
      parent_(parent),
      journal_(journal),
      cut_(parent == nullptr ? 0 : parent->at_sample()) {
  if (parent != nullptr && !parent->rebuilds_unsampled() && !recipe.phases.empty()) resume();
}

void PhaseSchedule::resume() {
  const std::vector<Phase>& stored = parent_->recipe().phases;
  const std::vector<Phase>& phases = recipe_.phases;
  const std::vector<u64> starts = starts_in(*parent_);
  const auto numbers = counterparts(stored, phases);
  u64 begun = 0;
  while (begun < stored.size() && starts[begun] < cut_) ++begun;
  // The run goes on in the phase that holds the cut or, if the recipe has dropped that one, after
  // the last finished phase that it still has.
  u64 known = begun;
  while (known > 0 && !numbers[known - 1]) --known;
  if (known == 0) return;
  const bool is_current = known == begun;
  first_phase_ = *numbers[known - 1] + (is_current ? 0 : 1);
  position_ = starts[is_current ? known - 1 : known];
  if (is_current && has_same_budget(stored[known - 1], phases[first_phase_]))
    unchanged_end_ = starts[known];

  starts_.assign(first_phase_, position_);
  std::vector<bool> is_finished(phases.size());
  for (u64 i = 0; i < (is_current ? known - 1 : known); ++i) {
    if (!numbers[i]) continue;
    is_finished[*numbers[i]] = true;
    if (*numbers[i] >= first_phase_)
      throw UsageError(cat(title_of(phases, *numbers[i]),
                           " is finished at --at-sample; give it another name to run it again"));
    starts_[*numbers[i]] = starts[i];
    if (!has_same_budget(stored[i], phases[*numbers[i]]))
      journal_.warn("phases", cat(title_of(phases, *numbers[i]),
                                  " is finished at --at-sample, so its new budget has no effect"));
  }
  for (u64 i = first_phase_; i-- > 0;) {
    if (i + 1 < first_phase_) starts_[i] = least(starts_[i], starts_[i + 1]);
    if (!is_finished[i])
      journal_.warn("phases",
                    cat(title_of(phases, i),
                        " stands before the phase that the run is in, and gets no sample"));
  }
  if (first_phase_ == phases.size())
    throw UsageError("every phase of the recipe is finished before --at-sample");
}

u64 PhaseSchedule::end_of(const Phase& phase, u64 budget) const {
  if (!phase.tokens) return position_ + budget;
  u64 left = *phase.tokens;
  for (const SegmentTable& segment : parent_->train().segments) {
    const Range served = segment.samples.clip({position_, cut_});
    if (served.size() * segment.seq_len >= left) {
      const u64 end = served.begin + ceil_div(left, segment.seq_len);
      return least(cut_, position_ + recipe_.in_whole_batches(end - position_));
    }
    left -= served.size() * segment.seq_len;
  }
  return cut_ + ceil_div(left, *phase.seq_len);
}

u64 PhaseSchedule::take(const Phase& phase, u64 budget, bool is_last) {
  starts_.push_back(position_);
  if (!is_before_cut()) return position_ += budget, budget;
  u64 end = end_of(phase, budget);
  if (const auto old_end = std::exchange(unchanged_end_, {}); old_end && phase.samples) {
    end = most(end, cut_);
  } else if (old_end) {
    // Epochs of other data would be another length, and move all that follows.
    const u64 by_data = end - least(end, cut_);
    const u64 left = phase.seq_len ? ceil_div(parent_->tokens_in({cut_, *old_end}), *phase.seq_len)
                                   : *old_end - cut_;
    end = cut_ + left;
    if (most(left, by_data) - least(left, by_data) > left / 100 + recipe_.in_whole_batches(1))
      journal_.warn("phases", cat(title_of(recipe_.phases, first_phase_), " keeps the ",
                                  counted(left, "sample"), " that it had left, though its epochs ",
                                  "now come to ", with_commas(by_data)));
  }
  if (end < cut_ && is_last)
    throw UsageError(cat("the budget is that of the whole run, and it ends ",
                         counted(cut_ - end, "sample"), " before --at-sample"));
  if (end <= cut_) return position_ = end, 0;
  const u64 batch = recipe_.global_batch.value_or(1);
  const u64 left =
      phase.samples ? recipe_.in_whole_batches(end - cut_) : (end - cut_) / batch * batch;
  position_ = cut_ + left;
  return left;
}

}  // namespace corpuscat
