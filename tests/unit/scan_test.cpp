#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "cluster/task_queue.hpp"
#include "scan/filter.hpp"

namespace corpuscat {
namespace {

TEST(Glob, ReadsAsInGitignore) {
  const std::vector<std::tuple<const char*, const char*, bool>> cases = {
      {"*.bin", "a/b/x.idx", true},
      {"x", "a/b/x.idx", true},
      {"b", "a/b/x.idx", true},
      {"b/", "a/b/x.idx", true},
      {"/b", "a/b/x.idx", false},
      {"a/*/x.idx", "a/b/x.idx", true},
      {"a/*.idx", "a/b/x.idx", false},
      {"a/**", "a/b/x.idx", true},
      {"**/b/**", "b/x.idx", true},
      {"a/**/x.*", "a/x.idx", true},
      {"a/**/x.*", "a/b/c/x.idx", true},
      {"[0-4]?", "a/51.idx", false},
      {"./a", "a/x.idx", true},
      {"*x*", "a/y.idx", true},
      {"y", "a/x.idx", false}};
  for (const auto& [pattern, path, matches] : cases)
    EXPECT_EQ(Glob(pattern).matches_shard(path), matches) << pattern << " " << path;
}

TEST(Filter, SkipsOnlyFoldersThatCanHoldNothing) {
  Filter filter;
  filter.add({{"web/2024-*/**"}, {"tmp"}});
  EXPECT_TRUE(filter.takes_folder("web"));
  EXPECT_TRUE(filter.takes_folder("web/2024-01"));
  EXPECT_FALSE(filter.takes_folder("web/2023-01"));
  EXPECT_FALSE(filter.takes_folder("web/2024-01/tmp"));
  EXPECT_TRUE(filter.takes_shard("web/2024-01/a.idx"));
  EXPECT_FALSE(filter.takes_shard("web/a.idx"));
}

TEST(Pacer, AddsThreadsUpToItsLimitWhileTasksWait) {
  constexpr u64 kLimit = 20;
  std::atomic<u64> started = 0;
  std::vector<u64> runs(kLimit);
  // No task ends before all have begun, so too few threads would show as a time-out.
  parallel_for(kLimit, {1, kLimit}, [&](u64 i) {
    ++started;
    for (int wait = 0; wait < 20'000 && started < kLimit; ++wait)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    runs[i] += started == kLimit ? 1 : 0;
  });
  EXPECT_EQ(runs, std::vector<u64>(kLimit, 1));
  EXPECT_THROW(parallel_for(100, {2, 8},
                            [](u64 i) {
                              if (i == 50) throw std::range_error("");
                            }),
               std::range_error);
}

TEST(TaskTransfers, LeaveNoRankAboveItsShare) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<u64> waiting(1 + random() % 9);
    for (u64& count : waiting) count = random() % 3 == 0 ? random() % 1000 : 0;
    std::vector<u64> after = waiting;
    for (u64 from = 0; from < waiting.size(); ++from) {
      const std::vector<u64> transfers = plan_transfers(waiting, from);
      after[from] -= total_of(transfers);
      for (u64 to = 0; to < transfers.size(); ++to) after[to] += transfers[to];
    }
    ASSERT_EQ(std::ranges::max(after), ceil_div(total_of(waiting), waiting.size()));
  }
}

}  // namespace
}  // namespace corpuscat
