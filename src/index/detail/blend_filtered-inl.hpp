// The blend of many sources. Few of them can win soon, so each level hands its most promising
// entries to a smaller level for a short stretch of steps, down to a level that fits in registers.
//
// The result is exact. A source that was left behind is not picked during the stretch, so its error
// grows along a straight line, and all those lines stay under one `Ceiling`. A winner above the
// ceiling is the winner among all sources; any other is thrown away and the level above decides.
// The choice of entries affects only the speed.
#if defined(CORPUSCAT_BLEND_FILTERED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CORPUSCAT_BLEND_FILTERED_INL
#undef CORPUSCAT_BLEND_FILTERED_INL
#else
#define CORPUSCAT_BLEND_FILTERED_INL
#endif

#include "index/detail/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace corpuscat::simd::HWY_NAMESPACE {

/// The lanes that are set in each mask. Highway 1.0's Compress copies its own table at every call.
constexpr auto kSetLanes = [] {
  std::array<std::array<u32, kLanes>, 1 << kLanes> table{};
  for (u32 mask = 0; mask < table.size(); ++mask) {
    for (u32 rest = mask, i = 0; rest != 0; rest &= rest - 1)
      table[mask][i++] = std::countr_zero(rest);
  }
  return table;
}();

class FilteredBlend {
 public:
  FilteredBlend(const BlendSources& sources, const BlendChunks& work, u64 chunk)
      : sources_(sources),
        picks_(work.picks),
        origin_(work.first_step),
        steps_{work.first_step + chunk * work.steps, work.first_step + (chunk + 1) * work.steps},
        counts_(work.counts + chunk * sources.ids.size()) {
    const u64 classes = sources.class_starts.size() - 1;
    // Rounding moves an error by less than this, at every step of the chunk.
    slack_ = (std::ranges::max(sources.weights) * static_cast<double>(steps_.end) + 64) * 0x1p-47;
    std::vector<u64> sizes = {kBottom};
    while (sizes.back() * kFanOut * 2 < classes) sizes.push_back(sizes.back() * kFanOut);
    if (classes > kBottom) sizes.push_back(classes);
    for (const u64 size : sizes) levels_.emplace_back(size);

    Level& top = levels_.back();
    for (u32 k = 0; k < classes; ++k) {
      Turn turn{sources.class_starts[k], sources.class_starts[k], sources.class_starts[k + 1], 0};
      const double fewest = counts_[sources.by_class[turn.end - 1]];
      while (counts_[sources.by_class[turn.next]] > fewest) ++turn.next;
      turn.id = sources.ids[sources.by_class[turn.next]];
      turns_.push_back(turn);
      top.weights[k] = sources.weights[sources.by_class[turn.next]];
      top.counts[k] = fewest;
      top.classes[k] = k;
    }
    top.close(classes);
  }

  void run() {
    Level& top = levels_.back();
    u64 step = steps_.begin;
    const Ceiling none;
    if (step == 0 && steps_.end > 0) take_one(top, step++, none);  // Step 0 is off the line.
    advance(levels_.size() - 1, step, steps_.end, none);
    for (u64 k = 0; k < turns_.size(); ++k) {
      for (u32 i = turns_[k].first; i < turns_[k].end; ++i) {
        counts_[sources_.by_class[i]] = top.counts[k] + (i < turns_[k].next ? 1 : 0);
      }
    }
  }

 private:
  static constexpr u64 kBottom = 32;
  static constexpr u64 kFanOut = 10;
  static constexpr double kFarBelow = -1e30;

  /// Whose turn it is in a class, as places in `by_class`.
  struct Turn {
    u32 first;
    u32 next;
    u32 end;
    u32 id;  ///< of the source at `next`
  };

  struct Ceiling {
    double from = 0;
    double height = kFarBelow;
    double slope = 0;
    double at(double step) const { return height + slope * (step - from); }
  };

  struct Level {
    explicit Level(u64 most)
        : capacity(most),
          weights(most + kBottom),
          counts(most + kBottom),
          errors(most + kBottom),
          classes(most + kBottom),
          parents(most + 2 * kBottom) {}

    /// Ends the entries, with padding that never wins.
    void close(u64 entries) {
      size = entries;
      for (u64 i = size; i < most(kBottom, ceil_div(size, kLanes) * kLanes); ++i) {
        weights[i] = 0;
        counts[i] = kInfinity;
      }
    }

    u64 capacity;
    u64 size = 0;
    double threshold = 0.5;  ///< the last one that let this level's entries in
    Doubles weights;
    Doubles counts;  ///< of the source whose turn it is
    Doubles errors;
    std::vector<u32> classes;
    std::vector<u32> parents;  ///< each entry's place one level up
  };

  /// Records a pick of the class at `slot`. Returns 1 if its round is complete, and else 0.
  HWY_INLINE double pick(const Level& level, u64 slot, u64 step) {
    Turn& turn = turns_[level.classes[slot]];
    picks_.set(step - origin_, turn.id);
    if (turn.end - turn.first == 1) return 1;
    const bool complete = ++turn.next == turn.end;
    if (complete) turn.next = turn.first;
    turn.id = sources_.ids[sources_.by_class[turn.next]];
    return complete ? 1 : 0;
  }

  bool goes_first(const Level& level, u64 slot, u64 other) const {
    return turns_[level.classes[slot]].id < turns_[level.classes[other]].id;
  }

  /// Fills `level.errors` for `step`.
  static void measure(const Level& level, double step) {
    const Vector at = splat(step);
    const double* weights = level.weights.data();
    const double* counts = level.counts.data();
    double* errors = level.errors.data();
    for (u64 i = 0, size = level.size; i < size; i += kLanes) {
      store(error_of(load(weights + i), at, load(counts + i)), errors + i);
    }
  }

  /// One step of the plain rule over a whole level, unless its winner is not above the ceiling.
  bool take_one(Level& level, u64 step, const Ceiling& ceiling) {
    const auto at = static_cast<double>(most(step, 1));
    measure(level, at);
    Vector largest = splat(-kInfinity);
    for (u64 i = 0; i < level.size; i += kLanes) largest = hn::Max(largest, load(&level.errors[i]));
    const double best = largest_of(largest);
    if (best <= ceiling.at(at) + slack_) return false;
    u64 winner = level.size;
    for (u64 i = 0; i < level.size; i += kLanes) {
      u64 ties = bits_of(hn::Eq(load(&level.errors[i]), splat(best)));
      for (; ties != 0; ties &= ties - 1) {
        const u64 slot = i + static_cast<u64>(std::countr_zero(ties));
        if (winner == level.size || goes_first(level, slot, winner)) winner = slot;
      }
    }
    level.counts[winner] += pick(level, winner, step);
    return true;
  }

  /// A threshold on `level.errors` that nearly fills `child`, and never overfills it.
  double find_threshold(const Level& level, const Level& child) const {
    const auto capacity = static_cast<double>(child.capacity);
    const double* errors = level.errors.data();
    double too_low = -kInfinity;
    double fits = kInfinity;
    double spacing = 0.5 / static_cast<double>(turns_.size());  // Errors spread over about 1.
    double threshold = child.threshold;
    for (int attempt = 0; attempt < 24; ++attempt, spacing *= 1.6) {
      u64 passed = 0;
      const Vector bar = splat(threshold);
      for (u64 i = 0, size = level.size; i < size; i += kLanes) {
        passed += hn::CountTrue(Tag(), hn::Ge(load(errors + i), bar));
      }
      if (passed <= child.capacity && passed * 8 >= child.capacity * 5) return threshold;
      (passed > child.capacity ? too_low : fits) = threshold;
      threshold += (static_cast<double>(passed) - 0.85 * capacity) * spacing;
      if (threshold <= too_low || threshold >= fits) threshold = (too_low + fits) / 2;
    }
    return std::min(fits, -kFarBelow);
  }

  /// Fills `child` for the steps from `first` to `last`, and returns the ceiling over the rest.
  Ceiling descend(const Level& level, Level& child, double first, double last,
                  const Ceiling& above) const {
    measure(level, last);
    const double threshold =
        level.size <= child.capacity ? kFarBelow : find_threshold(level, child);
    if (std::abs(threshold) < -kFarBelow) child.threshold = threshold;

    const hn::Rebind<u32, Tag> whole;
    const double* weights = level.weights.data();
    const double* counts = level.counts.data();
    const double* errors = level.errors.data();
    u32* parents = child.parents.data();
    const Vector bar = splat(threshold);
    const Vector start = splat(first);
    Vector at_first = splat(above.at(first));
    Vector at_last = splat(above.at(last));
    u64 size = 0;
    for (u64 i = 0, end = level.size; i < end; i += kLanes) {
      const Vector late = load(errors + i);
      const Vector early = error_of(load(weights + i), start, load(counts + i));
      const auto taken = hn::Ge(late, bar);
      at_first = hn::IfThenElse(taken, at_first, hn::Max(at_first, early));
      at_last = hn::IfThenElse(taken, at_last, hn::Max(at_last, late));
      const auto lanes = hn::LoadU(whole, kSetLanes[bits_of(taken)].data());
      hn::StoreU(hn::Add(lanes, hn::Set(whole, static_cast<u32>(i))), whole, parents + size);
      size += hn::CountTrue(Tag(), taken);
    }
    for (u64 i = 0; i < size; ++i) {
      child.weights[i] = weights[parents[i]];
      child.counts[i] = counts[parents[i]];
      child.classes[i] = level.classes[parents[i]];
    }
    child.close(size);
    const double height = largest_of(at_first);
    return {first, height, last == first ? 0 : (largest_of(at_last) - height) / (last - first)};
  }

  /// Takes the steps from `step` towards `end` that level `depth` can prove. Returns the next step.
  u64 advance(u64 depth, u64 step, u64 end, const Ceiling& ceiling) {
    if (depth == 0) return advance_in_registers(step, end, ceiling);
    Level& level = levels_[depth];
    Level& child = levels_[depth - 1];
    while (step < end) {
      // Even stretches, so that no last few steps pay for a descent of their own.
      const u64 stop = step + ceil_div(end - step, ceil_div(end - step, child.capacity * 5 / 8));
      const Ceiling rest =
          descend(level, child, static_cast<double>(step), static_cast<double>(stop - 1), ceiling);
      u64 reached = advance(depth - 1, step, stop, rest);
      for (u64 i = 0; i < child.size; ++i) level.counts[child.parents[i]] = child.counts[i];
      if (reached == step && !take_one(level, reached++, ceiling)) break;
      step = reached;
    }
    return step;
  }

  u64 advance_in_registers(u64 step, u64 end, const Ceiling& ceiling) {
    constexpr u64 kVectors = kBottom / kLanes;
    Level& level = levels_[0];
    const double* weights = level.weights.data();
    Vector counts[kVectors];  // NOLINT(modernize-avoid-c-arrays): std::array drops the attributes
    for (u64 v = 0; v < kVectors; ++v) counts[v] = load(&level.counts[v * kLanes]);
    const Vector one = splat(1);
    for (; step < end; ++step) {
      const auto at = static_cast<double>(static_cast<i64>(step));
      Vector errors[kVectors];  // NOLINT(modernize-avoid-c-arrays)
      Vector tops[kVectors];    // NOLINT(modernize-avoid-c-arrays)
      for (u64 v = 0; v < kVectors; ++v) {
        tops[v] = errors[v] = error_of(load(weights + v * kLanes), splat(at), counts[v]);
      }
      for (u64 half = kVectors / 2; half > 0; half /= 2) {
        for (u64 v = 0; v < half; ++v) tops[v] = hn::Max(tops[v], tops[v + half]);
      }
      const Vector best = hn::MaxOfLanes(Tag(), tops[0]);
      if (hn::GetLane(best) <= ceiling.at(at) + slack_) break;
      u64 ties = 0;
      for (u64 v = 0; v < kVectors; ++v) ties |= bits_of(hn::Eq(errors[v], best)) << (v * kLanes);
      auto winner = static_cast<u64>(std::countr_zero(ties));
      if (HWY_LIKELY((ties & (ties - 1)) == 0)) {
        if (pick(level, winner, step) == 0) continue;
        // The masks give the new counts sooner than the winner's number could.
        for (u64 v = 0; v < kVectors; ++v) {
          counts[v] = hn::IfThenElse(hn::Eq(errors[v], best), hn::Add(counts[v], one), counts[v]);
        }
        continue;
      }
      while ((ties &= ties - 1) != 0) {
        const auto slot = static_cast<u64>(std::countr_zero(ties));
        if (goes_first(level, slot, winner)) winner = slot;
      }
      const Vector gain = splat(pick(level, winner, step));
      for (u64 v = 0; v < kVectors; ++v) {
        const auto here = hn::Eq(hn::Iota(Tag(), v * kLanes), splat(static_cast<double>(winner)));
        counts[v] = hn::Add(counts[v], hn::IfThenElseZero(here, gain));
      }
    }
    for (u64 v = 0; v < kVectors; ++v) store(counts[v], &level.counts[v * kLanes]);
    return step;
  }

  const BlendSources& sources_;
  Picks picks_;
  u64 origin_;
  Range steps_;
  double* counts_;
  double slack_ = 0;
  std::vector<Turn> turns_;
  std::vector<Level> levels_;  ///< the smallest first
};

}  // namespace corpuscat::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
