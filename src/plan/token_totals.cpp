#include "plan/token_totals.hpp"

namespace corpuscat {

std::vector<u64> tokens_before(const Job& job, const DistributedArray<u32>& lengths,
                               const std::vector<u64>& places) {
  const Range mine = lengths.mine();
  std::vector<u64> sums(places.size());
  parallel_for(places.size(), job.threads, [&](u64 i) {
    const Range part = mine.clip({i == 0 ? 0 : places[i - 1], places[i]});
    if (part.empty()) return;
    const auto values = lengths.local().subspan(part.begin - mine.begin, part.size());
    sums[i] = std::accumulate(values.begin(), values.end(), u64{0});
  });
  job.comm.sum(sums);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  return sums;
}

}  // namespace corpuscat
