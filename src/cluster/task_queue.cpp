#include "cluster/task_queue.hpp"

namespace corpuscat {

std::vector<u64> plan_transfers(const std::vector<u64>& waiting, u64 rank) {
  // Lay all surpluses end to end, and all needs likewise. A transfer is where two of them overlap.
  const u64 fair = ceil_div(total_of(waiting), waiting.size());
  Range surplus;
  for (u64 r = 0; r <= rank; ++r)
    surplus = {surplus.end, surplus.end + most(waiting[r], fair) - fair};
  std::vector<u64> transfers;
  Range need;
  for (const u64 count : waiting) {
    need = {need.end, need.end + fair - least(count, fair)};
    transfers.push_back(need.clip(surplus).size());
  }
  return transfers;
}

}  // namespace corpuscat
