#include <gtest/gtest.h>

#include <random>

#include "plan/megatron.hpp"
#include "plan/split_planner.hpp"
#include "unit/devices.hpp"

namespace corpuscat::testing {
namespace {

using Counts = std::vector<u64>;
using Shares = std::vector<double>;

/// A train split of two corpora. At 10 tokens a sample, one pass is 100 samples of `a` and 300 of
/// `b`.
class Planning : public ::testing::Test {
 protected:
  Planning() {
    recipe.mixtures.resize(1);
    recipe.seq_len = 10;
    inventory.corpora = {{.name = "a", .documents = {0, 20}, .tokens = 1001},
                         {.name = "b", .documents = {20, 50}, .tokens = 3001}};
  }

  void weigh(double a, double b) {
    inventory.corpora[0].weight = a;
    inventory.corpora[1].weight = b;
  }

  SplitPlanner planner(SplitStart start = {}) {
    std::vector<Tally> sizes;
    for (const Corpus& corpus : inventory.corpora)
      sizes.push_back({corpus.documents.size(), corpus.tokens});
    return {recipe, inventory, request, sizes, std::move(start), journal};
  }

  /// What the corpora have at the start of an epoch.
  EpochSamples available(const SplitPlanner& split) const {
    const u64 seq_len = split.layout().seq_len;
    EpochSamples samples;
    for (const Corpus& corpus : inventory.corpora) {
      samples.rest.push_back((corpus.tokens - 1) / seq_len);
      samples.per_epoch.push_back(ratio(corpus.tokens, seq_len));
    }
    return samples;
  }

  SegmentPlan first_plan(SplitStart start = {}) {
    SplitPlanner split = planner(std::move(start));
    return split.plan_phase(available(split)).value();
  }

  /// Plans all phases, with a blend that takes every sample from the heavier corpus.
  SplitPlan whole_plan(SplitStart start = {}) {
    SplitPlanner split = planner(std::move(start));
    while (!split.is_done()) {
      const EpochSamples samples = available(split);
      const std::optional<SegmentPlan> plan = split.plan_phase(samples);
      if (!plan) continue;
      Counts drawn(2);
      drawn[plan->weights[0] < plan->weights[1] ? 1 : 0] = plan->samples;
      split.check_blend(*plan, samples, drawn);
      split.add_segment(*plan, {{.samples = drawn[0]}, {.samples = drawn[1]}});
    }
    return std::move(split).finish();
  }

  /// A parent that served `a` and `b` samples of the two corpora up to the cut, at length 10.
  static SplitStart continued(u64 a, u64 b) {
    const Segment kept{{.seq_len = 10}, "", {0.5, 0.5}, {{a, 20, 1001}, {b, 30, 3001}}};
    return {{kept}, {.cut = a + b, .parent_segments = {{{0, a + b}, 10}}}};
  }

  static Counts sizes_of(const SplitPlan& plan) {
    Counts sizes;
    for (const Segment& segment : plan.segments) sizes.push_back(segment.samples());
    return sizes;
  }

  /// The causes of the DataError that `work` throws.
  static std::vector<std::string> causes_of(const std::function<void()>& work) {
    std::vector<std::string> causes;
    try {
      work();
    } catch (const DataError& error) {
      for (const Fault& fault : error.faults()) causes.push_back(fault.cause);
    }
    return causes;
  }

  Recipe recipe;
  Inventory inventory;
  SplitRequest request{.name = "train", .corpora = {0, 2}};
  Journal journal{false};
};

TEST_F(Planning, OnePassTakesEverySampleOnce) {
  const SegmentPlan plan = first_plan();
  EXPECT_EQ(plan.weights, (Shares{0.25, 0.75}));
  EXPECT_EQ(plan.samples, 400);
  EXPECT_TRUE(plan.limits.empty());
}

TEST_F(Planning, OnePassWithWeightsEndsWhenACorpusRunsOut) {
  weigh(3, 1);
  EXPECT_EQ(first_plan().weights, (Shares{0.75, 0.25}));
  EXPECT_EQ(first_plan().limits, (Counts{100, 300}));
  weigh(3, 0);
  EXPECT_EQ(first_plan().limits, (Counts{100, 0}));
}

TEST_F(Planning, ABudgetWeighsByTokens) {
  request.samples = 5000;
  const SegmentPlan plan = first_plan();
  EXPECT_EQ(plan.weights, (Shares{1001.0 / 4002, 3001.0 / 4002}));
  EXPECT_EQ(plan.samples, 5000);
  EXPECT_TRUE(plan.limits.empty());
}

TEST_F(Planning, ATemperatureTakesARootOfTheSizes) {
  inventory.corpora[1].tokens = 9 * 1001;
  recipe.mix.temperature = 2;
  EXPECT_NEAR(first_plan().weights[0], 0.25, 1e-7);
}

TEST_F(Planning, EpochsAreBothWeightsAndABudget) {
  // 2,002 tokens hold 200 samples and the extra token, and 4,501 tokens hold 450.
  recipe.mix.epochs = {{"a", 2}, {"b", 1.5}};
  EXPECT_EQ(first_plan().weights, (Shares{200.0 / 650, 450.0 / 650}));
  EXPECT_EQ(first_plan().samples, 650);
  recipe.global_batch = 16;
  EXPECT_EQ(first_plan().samples, 640);
}

TEST_F(Planning, EpochsOfAWholeRunCountWhatTheParentServed) {
  recipe.mix.epochs = {{"a", 2}, {"b", 1.5}};
  const SegmentPlan plan = first_plan(continued(150, 300));
  EXPECT_EQ(plan.weights, (Shares{0.25, 0.75}));
  EXPECT_EQ(plan.samples, 200);
}

TEST_F(Planning, RefusesACorpusWithoutRoomForTheExtraToken) {
  inventory.corpora[0].tokens = 10;
  const std::vector<std::string> expected = {
      "corpus 'a' is too small for one sample: it has 10 tokens in the train split, and a sample "
      "takes 11; --skip-small leaves it out"};
  EXPECT_EQ(causes_of([&] { first_plan(); }), expected);
  recipe.skip_small = true;
  EXPECT_EQ(first_plan().weights, (Shares{0, 1}));
}

TEST_F(Planning, ACapCountsTheEpochsOfAllPhases) {
  // Two epochs of `a` are 200.2 samples at length 10. A sample at length 20 counts as two.
  weigh(1, 0);
  recipe.max_epochs = 2;
  recipe.phases = {{.samples = 100, .seq_len = 10}, {.name = "long", .samples = 50, .seq_len = 20}};
  EXPECT_EQ(sizes_of(whole_plan()), (Counts{100, 50}));
  recipe.phases[1].samples = 51;
  EXPECT_EQ(causes_of([&] { whole_plan(); }).at(0),
            "corpus 'a' would be read 2.018 times by the end of phase 'long', past its cap of 2");
}

TEST_F(Planning, PhasesFillWholeBatchesAndHaveTheirOwnWeights) {
  recipe.global_batch = 8;
  recipe.phases = {{.name = "main", .samples = 30, .seq_len = 10},
                   {.name = "anneal", .samples = 9, .seq_len = 20, .mix = {{{"b", 5}}}}};
  const SplitPlan plan = whole_plan();
  EXPECT_EQ(sizes_of(plan), (Counts{32, 16}));
  EXPECT_EQ(plan.phase_starts, (Counts{0, 32}));
  EXPECT_EQ(plan.segments[1].name, "anneal");
  EXPECT_EQ(plan.segments[1].seq_len, 20);
  EXPECT_EQ(plan.segments[1].weights, (Shares{0, 1}));
}

TEST_F(Planning, ABudgetInTokensSurvivesANewLength) {
  // The parent served 400 of the 1,000 tokens. The other 600 need 24 samples of 25.
  recipe.phases = {{.samples = 40, .tokens = 1000, .seq_len = 25}};
  EXPECT_EQ(sizes_of(whole_plan(continued(30, 10))), (Counts{40, 24}));
}

TEST_F(Planning, RefusesARunThatEndsBeforeTheCut) {
  request.samples = 39;
  EXPECT_THROW(first_plan(continued(30, 10)), UsageError);
  request.samples = 40;
  EXPECT_EQ(first_plan(continued(30, 10)).samples, 0);
}

TEST_F(Planning, GoesOnInThePhaseThatHoldsTheCut) {
  // The second phase began at sample 25, whatever the recipe now says of the first.
  recipe.phases = {{.samples = 999, .seq_len = 10},
                   {.samples = 50, .seq_len = 10},
                   {.samples = 7, .seq_len = 10}};
  SplitStart start = continued(30, 10);
  start.resume.finished_starts = {0};
  start.resume.phase_start = 25;
  const SplitPlan plan = whole_plan(start);
  EXPECT_EQ(sizes_of(plan), (Counts{40, 35, 7}));
  EXPECT_EQ(plan.phase_starts, (Counts{0, 25, 75}));
}

TEST_F(Planning, ACutMovesNoPhase) {
  for (u64 seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    recipe.phases.assign(1 + random() % 6, {.seq_len = 10});
    Counts starts = {0};
    for (Phase& phase : recipe.phases) {
      phase.samples = 1 + random() % 9;
      if (random() % 2 == 0) phase.tokens = 10 * *phase.samples - random() % 10;
      starts.push_back(starts.back() + *phase.samples);
    }
    const u64 cut = 1 + random() % starts.back();
    Counts sizes = {cut};
    for (u64 i = 1; i < starts.size(); ++i) {
      if (starts[i] > cut || i + 1 == starts.size())
        sizes.push_back(starts[i] - most(starts[i - 1], cut));
    }
    starts.pop_back();
    const SplitPlan plan = whole_plan(continued(cut, 0));
    ASSERT_EQ(sizes_of(plan), sizes) << seed;
    ASSERT_EQ(plan.phase_starts, starts) << seed;
  }
}

TEST_F(Planning, MegatronRoundsEachSourceUpAndAddsASurplus) {
  // A quarter and three quarters of 501 round up to 126 and 376, and half a percent more to 127
  // and 378. Both sources then need a second epoch.
  weigh(1, 3);
  recipe.samples[0] = 501;
  std::vector<MegatronPlan> plans;
  on_ranks(1, cpu_device(), [&](const Job& job, const Device& /*device*/) {
    plans = plan_megatron(job, recipe, inventory);
  });
  ASSERT_EQ(plans.size(), 1);
  const MegatronPlan& plan = plans[0];
  EXPECT_EQ(plan.samples, 502);
  EXPECT_EQ(plan.weights, (Shares{0.25, 0.75}));
  EXPECT_EQ(plan.requested, (std::vector<std::optional<u64>>{127, 378}));
  EXPECT_EQ((Counts{plan.sources[0].samples, plan.sources[1].samples}), (Counts{200, 600}));

  Segment segment{{}, "", plan.weights, {{.samples = 200}, {.samples = 302}}};
  EXPECT_NO_THROW(check_oversampling(inventory, plan, segment));
  ++segment.streams[0].samples;
  EXPECT_THROW(check_oversampling(inventory, plan, segment), DataError);
}

TEST_F(Planning, MegatronRoundsTheBoundsOfSplitsToEven) {
  // The bounds fall at 2.5 and 7.5 of 10 sequences.
  recipe.split = {1, 2, 1};
  Counts bounds;
  for (const SplitRequest& split : requested_splits(recipe, inventory)) {
    const Range sequences = sequences_of(10, split, split_bounds(recipe));
    bounds.insert(bounds.end(), {sequences.begin, sequences.end});
  }
  EXPECT_EQ(bounds, (Counts{0, 2, 2, 8, 8, 10}));
}

}  // namespace
}  // namespace corpuscat::testing
