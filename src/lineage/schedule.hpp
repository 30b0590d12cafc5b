#pragma once

#include "lineage/parent.hpp"

namespace corpuscat {

/// Lays a recipe's phases along the training samples of a run that may have begun already. Phases
/// that the parent finished stay finished, and the one that holds the cut keeps what is left of it.
class PhaseSchedule {
 public:
  /// Without a `parent`, each phase has its whole budget. The arguments must outlive it.
  PhaseSchedule(const Recipe& recipe, const Parent* parent, Journal& journal);

  /// The first phase that may have a sample after the cut. Call `take` for each from it on.
  u64 first_phase() const { return first_phase_; }
  /// Whether the next phase begins before the cut.
  bool is_before_cut() const { return position_ < cut_; }
  /// How many samples the next phase has after the cut, if its whole budget is `budget` samples.
  /// Throws UsageError if it `is_last`, and ends before the cut.
  u64 take(const Phase& phase, u64 budget, bool is_last);
  /// In place of `take`, for a phase that has no budget and so makes one pass of `samples`.
  void pass(u64 samples) {
    starts_.push_back(std::exchange(position_, most(position_, cut_) + samples));
  }
  /// The first sample of each phase so far.
  const std::vector<u64>& starts() const { return starts_; }

 private:
  void resume();
  /// Where a phase that begins at `position_` would end by its budget.
  u64 end_of(const Phase& phase, u64 budget) const;

  const Recipe& recipe_;
  const Parent* parent_;
  Journal& journal_;
  u64 cut_;
  u64 position_ = 0;  ///< where the next phase begins
  u64 first_phase_ = 0;
  std::optional<u64> unchanged_end_;  ///< of that phase in the parent, if its budget is the same
  std::vector<u64> starts_;
};

}  // namespace corpuscat
