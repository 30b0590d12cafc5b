#include "index/blend_plan.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "index/blend.hpp"
#include "support/simulated_card.hpp"
#include "support/watched_kernels.hpp"
#include "unit/devices.hpp"

namespace corpuscat::testing {
namespace {

constexpr u64 kFullSize = 488'000'000;

std::vector<double> over_decades(u64 count, double decades) {
  std::vector<double> weights(count);
  for (u64 d = 0; d < count; ++d) weights[d] = std::pow(10, -decades * ratio(d, count - 1));
  return normalize(weights);
}

std::unique_ptr<Device> open_card(const Job& job) {
  return choose_device(job, "cuda", simulate({.fault = "no-nccl"}));
}

/// Rank 0's plan for two ranks, if the host takes `on_host` seconds and rank r's card `on_card[r]`.
BlendPlan plan_with(u64 sources, u64 steps, double on_host, const std::vector<double>& on_card) {
  const BlendSources blend_sources(over_decades(sources, 2));
  std::vector<BlendPlan> plans(2);
  on_ranks(2, open_card, [&](const Job& job, const Device& device) {
    plans[job.comm.rank()] = plan_blend(
        job, device, {blend_sources, steps, 1}, [&](const Job&, const Device& timed, auto&&...) {
          return timed.is_host() ? on_host : on_card[job.comm.rank()];
        });
  });
  EXPECT_EQ(plans[0].is_on_device, plans[1].is_on_device);
  EXPECT_EQ(plans[0].chunks, plans[1].chunks);
  return plans[0];
}

TEST(BlendPlan, TakesTheCardOnlyWhereItIsClearlyQuickerOnEveryRank) {
  const BlendPlan quick = plan_with(200, kFullSize, 10, {1, 1});
  EXPECT_TRUE(quick.is_on_device);
  EXPECT_GT(quick.chunks, 1000);
  const BlendPlan slow = plan_with(200, kFullSize, 10, {1, 20});
  EXPECT_FALSE(slow.is_on_device);
  EXPECT_EQ(slow.chunks, 2);  // one for each thread
  EXPECT_FALSE(plan_with(200, kFullSize, 10, {9, 9}).is_on_device);
  EXPECT_FALSE(plan_with(200, kFullSize, 0.1, {0, 0}).is_on_device) << "the host is soon done";
  EXPECT_FALSE(plan_with(200, 100'000, 10, {0, 0}).is_on_device) << "too few chunks";
  EXPECT_FALSE(plan_with(5000, kFullSize, 10, {0, 0}).is_on_device) << "too many sources";
  EXPECT_FALSE(plan_with(200, 4 * kFullSize, 10, {0, 0}).is_on_device) << "no room on the card";
}

void pass_on(std::string_view /*kernel*/, const std::function<void()>& call, void* /*answer*/) {
  call();
}

TEST(BlendPlan, ATrialRunsASmallPartOfTheSteps) {
  const WatchedKernels kernels(plain::kernels(), pass_on);
  on_ranks(1, cpu_device(), [&](const Job& job, const Device& /*device*/) {
    const BlendSources sources(over_decades(100, 3));
    EXPECT_GT(time_blend_trial(job, Device("", kernels, 1024), {sources, 128'000, 1}, 4, 32'000),
              0);
  });
  EXPECT_EQ(kernels.blend_steps, 4000);
}

TEST(BlendPlan, LeavesTheHostASmallShareOfTheSteps) {
  constexpr u64 kSteps = 2'000'000;
  for (const double decades : {2, 6}) {
    const std::vector<double> weights = over_decades(300, decades);
    const WatchedKernels kernels(cpu::kernels(), pass_on);
    on_ranks(1, open_card, [&](const Job& job, const Device& card) {
      const u64 chunks = card_chunks(job, card, {BlendSources(weights), kSteps, 2});
      EXPECT_GT(chunks, 10);
      const Blend blend(job, Device("", kernels, 1024), weights, kSteps, BlendPlan{false, chunks});
    });
    EXPECT_LT(kernels.blend_steps - kSteps, kSteps / 8) << "steps that were repaired";
  }
}

TEST(BlendPlan, KeepsTheCountsOfChunksUnderTheMemoryCap) {
  const Communicator comm;
  Memory memory(u64{3} << 20, ::testing::TempDir());
  Journal journal(false);
  const Job job{comm, memory, journal, 2};
  const std::unique_ptr<Device> card = open_card(job);
  const std::vector<double> weights = normalize(std::vector<double>(4000, 1));
  constexpr u64 kSteps = 1'400'000;
  const BlendSources sources(weights);
  const u64 chunks = card_chunks(job, *card, {sources, kSteps, 2});
  EXPECT_GT(chunks, 1);
  const Blend blend(job, *card, weights, kSteps, BlendPlan{true, chunks});
  EXPECT_EQ(blend.counts(), std::vector<u64>(4000, kSteps / 4000));
  EXPECT_EQ(memory.spilled(), 0);
  EXPECT_GE(memory.cap() - memory.room(), 2 * kSteps + 2 * chunks * 4000 * sizeof(double));
}

}  // namespace
}  // namespace corpuscat::testing
