// Compares the GPU with the same Thrust source on the CPU, and times each stage. It needs only the
// CUDA Toolkit: its ranks are threads. Exit status 77 means that there is no card.
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <thread>

#include "base/text.hpp"
#include "cluster/nccl.hpp"
#include "index/blend.hpp"
#include "index/cuda_device.hpp"
#include "support/scenario.hpp"

namespace corpuscat::testing {
namespace {

std::unique_ptr<Device> open_host(const Job& /*job*/) {
  return std::make_unique<Device>("CPU", plain::kernels(), 1 << 18);
}

std::unique_ptr<Device> open_card(const Job& job) {
  return open_cuda_device(job.comm, open_host(job));
}

bool report(const std::string& what, bool passed) {
  std::cout << (passed ? "PASS  " : "FAIL  ") << what << std::endl;
  return passed;
}

/// One rank sends to itself, which one card is enough for.
bool check_nccl_alone() {
  bool arrived = false;
  on_ranks(1, open_card, [&](const Job& job, const Device& device) {
    const Buffer<u64> sent(device, 100'003);
    const Buffer<u64> received(device, sent.size());
    std::iota(sent.data(), sent.data() + sent.size(), 7);
    const std::vector<u64> sizes = {sent.span().size_bytes()};
    NcclGroup(job.comm).all_to_all_bytes(sent.data(), sizes, received.data(), sizes, nullptr);
    arrived = std::ranges::equal(sent.span(), received.span());
  });
  return report("NCCL carries a device array", arrived);
}

bool check_timed(const OpenDevice& open, const Scenario& scenario) {
  const Outcome host = run_scenario(scenario, 1, open_host);
  const Outcome card = run_scenario(scenario, 1, open);
  std::cout << cat(with_commas(scenario.corpora), " corpora, ",
                   counted(scenario.documents, "document"), ", ",
                   counted(scenario.samples, "sample"),
                   "; seconds on the device, and on one CPU thread without SIMD:\n");
  for (u64 s = 0; s < card.stages.size(); ++s) {
    std::cout << cat(std::fixed, std::setprecision(3), std::setw(12), card.stages[s].label,
                     std::setw(9), card.stages[s].seconds, std::setw(9), host.stages[s].seconds,
                     "\n");
  }
  return report("the same bytes at that size", host.arrays == card.arrays);
}

/// Keeps a blend's sources, and drops its sample numbers.
struct SourceSink final : ArraySink {
  explicit SourceSink(u64 steps) : sources(steps) {}
  void put_values(u64 first, const void* values, u64 width, u64 count) override {
    if (width == sizeof(u16)) std::copy_n(static_cast<const u16*>(values), count, &sources[first]);
  }
  std::vector<u16> sources;
};

/// Times a blend of Dolma's size, and tests the rule at one step in a thousand.
bool check_large_blend(const OpenDevice& open, u64 steps) {
  std::vector<double> weights(2419);
  for (u64 d = 0; d < weights.size(); ++d)
    weights[d] = std::exp(static_cast<double>(absorb(9, d) % 60'000) / 1e4);
  weights = normalize(weights);
  SourceSink sink(steps);
  const auto stages = on_ranks(
      1, open,
      [&](const Job& job, const Device& device) {
        Blend(job, device, weights, steps).write(job, 0, sink, sink);
        job.journal.lap("blend");
      },
      most(1, std::thread::hardware_concurrency()));
  std::vector<double> counts(weights.size());
  bool is_right = true;
  for (u64 step = 0; step < steps; counts[sink.sources[step++]] += 1) {
    if (step % 1009 != 0) continue;
    const auto error = [&](u64 d) {
      return weights[d] * static_cast<double>(most(step, 1)) - counts[d];
    };
    u64 winner = 0;
    for (u64 d = 1; d < weights.size(); ++d) winner = error(d) > error(winner) ? d : winner;
    is_right = is_right && winner == sink.sources[step];
  }
  return report(cat("a blend of 2,419 corpora and ", counted(steps, "sample"), ", in ",
                    fixed(stages.back().seconds, 3), " seconds"),
                is_right);
}

/// `scale` divides the timed runs' sizes.
bool check_all(const OpenDevice& open, u64 most_ranks, u64 scale) {
  bool passed = true;
  for (const u64 ranks : {u64{1}, u64{2}, most(most_ranks, 3)}) {
    std::string name;
    on_ranks(ranks, open, [&](const Job& job, const Device& device) {
      if (job.comm.is_root()) name = device.name();
    });
    const bool same = std::ranges::all_of(varied_scenarios(), [&](const Scenario& scenario) {
      return run_scenario(scenario, ranks, open).arrays ==
             run_scenario(scenario, 1, open_host).arrays;
    });
    passed &= report(cat("the same bytes on ", counted(ranks, "rank"), " of ", name), same);
  }
  passed &= check_timed(open, {7, 14, 100'000'000 / scale, 20'000'000 / scale, 4096, 1500, true});
  passed &= check_timed(open, {8, 2419, 20'000'000 / scale, 3'000'000 / scale, 4096, 1500, false});
  passed &= check_large_blend(open, 488'281'250 / scale);
  return passed;
}

int run(bool rehearses) {
  // With no card, this at least runs the check itself and the code that feeds a card.
  if (rehearses)
    return check_all([](const Job&) { return std::make_unique<StagedDevice>(5000); }, 3, 100) ? 0
                                                                                              : 1;
  if (const std::string problem = cuda_problem(); !problem.empty()) {
    std::cout << "SKIP  no usable GPU: " << problem << "\n";
    return 77;
  }
  int cards = 0;
  check_cuda(cudaGetDeviceCount(&cards), "cudaGetDeviceCount");
  std::cout << "CUDA " << cuda_version() << ", " << counted(cards, "card") << "\n";
  bool passed = check_all(open_card, cards, 1);
  if (NcclGroup::is_available()) {
    passed &= check_nccl_alone();
  } else {
    std::cout << "SKIP  NCCL: libnccl.so.2 cannot be loaded\n";
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace corpuscat::testing

int main(int count, char** words) {
  return corpuscat::testing::run(count > 1 && std::string_view(words[1]) == "--rehearse");
}
