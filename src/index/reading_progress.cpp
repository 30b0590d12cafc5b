#include "index/reading_progress.hpp"

namespace corpuscat {

ReadTokens::ReadTokens(const Job& job, const DistributedArray<u32>& lengths, bool may_repeat) {
  if (may_repeat) {
    counts_.emplace(job, lengths);
  } else {
    once_.emplace(job, lengths);
  }
}

void ReadTokens::gather(std::vector<TokenRanges> found) {
  once_ ? once_->gather(std::move(found)) : counts_->gather(std::move(found));
}

std::vector<TokenSet> ReadTokens::by_copy() && {
  if (counts_) return counts_->by_count();
  std::vector<TokenSet> sets;
  sets.emplace_back(std::move(*once_)).settle();
  return sets;
}

ReadingProgress ReadingProgress::at_start(const Job& job, const DistributedArray<u32>& lengths,
                                          u64 streams, bool is_selected, u64 copies) {
  ReadingProgress progress{std::vector<u64>(streams), {}};
  if (!is_selected) progress.unread.emplace_back(job, lengths);
  progress.add_copies(job, lengths, copies);
  return progress;
}

void ReadingProgress::add_copies(const Job& job, const DistributedArray<u32>& lengths, u64 copies) {
  while (unread.size() < copies) unread.emplace_back(job, lengths).whole.insert(lengths.mine());
}

void ReadingProgress::begin_epoch(const DistributedBitmap& documents) {
  for (TokenSet& copy : unread) copy.fill(documents);
}

void ReadingProgress::take_away(const Job& job, ReadTokens read) {
  std::vector<TokenSet> readings = std::move(read).by_copy();
  for (u64 reading = 0; reading < readings.size(); ++reading) {
    // A token's earlier readings have used up at least as many copies.
    std::optional<TokenSet> left(std::move(readings[reading]));
    for (u64 k = reading; k + 1 < unread.size() && sum(job.comm, left->empty() ? 0 : 1) != 0; ++k) {
      TokenSet lacking = left->copy();
      lacking.subtract(unread[k]);
      unread[k].subtract(*left);
      left.emplace(std::move(lacking));
    }
    unread.back().subtract(*left);
  }
}

}  // namespace corpuscat
