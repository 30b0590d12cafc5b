// The blend of a few sources: the plain rule, with one chunk in each SIMD lane.
// Highway includes this file once for each instruction set, hence the toggling guard.
#if defined(CORPUSCAT_BLEND_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CORPUSCAT_BLEND_LANES_INL
#undef CORPUSCAT_BLEND_LANES_INL
#else
#define CORPUSCAT_BLEND_LANES_INL
#endif

#include "index/detail/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace corpuscat::simd::HWY_NAMESPACE {

/// Runs `chunks`, of which there are at most `kLanes`.
inline void blend_in_lanes(const BlendSources& sources, const BlendChunks& work, Range chunks) {
  constexpr u64 kBlock = 256;
  const u64 count = sources.ids.size();
  const std::vector<double> id_values(sources.ids.begin(), sources.ids.end());
  const double* HWY_RESTRICT ids = id_values.data();
  const double* HWY_RESTRICT weights = sources.weights.data();
  Doubles lane_counts(count * kLanes);
  double* HWY_RESTRICT counts = lane_counts.data();
  Doubles winners(kBlock * kLanes);
  for (u64 lane = 0; lane < chunks.size(); ++lane) {
    const u64 chunk = chunks.begin + lane;
    winners[lane] = static_cast<double>(work.first_step + chunk * work.steps);
    for (u64 d = 0; d < count; ++d) counts[d * kLanes + lane] = work.counts[chunk * count + d];
  }

  const Vector one = splat(1);
  Vector step = load(winners.data());
  Vector last = splat(-1);  // The last winner is counted while the next step reads the counts.
  for (u64 done = 0; done < work.steps; done += kBlock) {
    const u64 block = least(kBlock, work.steps - done);
    for (u64 i = 0; i < block; ++i) {
      const Vector at = hn::Max(step, one);
      Vector largest = splat(-kInfinity);
      Vector winner = largest;

      for (u64 d = 0; d < count; ++d) {
        const Vector id = splat(ids[d]);
        Vector taken = load(counts + d * kLanes);
        taken = hn::IfThenElse(hn::Eq(last, id), hn::Add(taken, one), taken);
        store(taken, counts + d * kLanes);
        const Vector error = error_of(splat(weights[d]), at, taken);
        winner = hn::IfThenElse(hn::Gt(error, largest), id, winner);
        largest = hn::Max(largest, error);
      }
      store(winner, &winners[i * kLanes]);
      last = winner;
      step = hn::Add(step, one);
    }
    with_width(work.picks.width, [&]<class T>(T) {
      const double* HWY_RESTRICT from = winners.data();
      for (u64 lane = 0; lane < chunks.size(); ++lane) {
        T* HWY_RESTRICT out =
            static_cast<T*>(work.picks.data) + (chunks.begin + lane) * work.steps + done;
        for (u64 i = 0; i < block; ++i) {
          out[i] = static_cast<T>(static_cast<std::int32_t>(from[i * kLanes + lane]));
        }
      }
    });
  }

  store(last, winners.data());
  for (u64 lane = 0; lane < chunks.size(); ++lane) {
    for (u64 d = 0; d < count; ++d) {
      work.counts[(chunks.begin + lane) * count + d] =
          counts[d * kLanes + lane] + (winners[lane] == ids[d] ? 1 : 0);
    }
  }
}

}  // namespace corpuscat::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
