// Times the blend into the same two arrays that Megatron's build_blending_indices fills.
// Usage: time_blend WEIGHTS.f64 STEPS THREADS OUT. Prints the seconds, and writes both arrays.
// With --host-share in place of OUT, it prints the CPU seconds of the blend on the host, those that
// a blend on a card leaves to the host, and the card's chunks.
#include <chrono>
#include <ctime>
#include <iostream>

#include "index/blend.hpp"
#include "index/choose_device.hpp"
#include "storage/file.hpp"
#include "support/watched_kernels.hpp"

namespace corpuscat {
namespace {

template <class T>
class BufferSink final : public ArraySink {
 public:
  BufferSink(Memory& memory, u64 count) : values(memory, count) {
    std::fill_n(values.data(), count, 1);
  }

  void put_values(u64 first, const void* from, u64 width, u64 count) override {
    with_width(width, [&]<class From>(From) {
      std::copy_n(static_cast<const From*>(from), count, &values[first]);
    });
  }

  Buffer<T> values;
};

double cpu_seconds(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

/// Runs the GPU's kernels, and leaves the rest to the real CPU device.
class StandIn final : public Device {
 public:
  StandIn(const Kernels& kernels, const Device& host)
      : Device("stand-in", kernels, u64{1} << 24), host_(host) {}
  const Device& host() const override { return host_; }
  bool is_host() const override { return false; }

 private:
  const Device& host_;
};

void time_host_share(const Job& job, const std::vector<double>& weights, u64 steps) {
  const auto host = choose_device(job, "cpu");
  double in_kernel = 0;
  const testing::WatchedKernels kernels(
      plain::kernels(),
      [&](std::string_view, const auto& call, void*) { in_kernel += cpu_seconds(call); });
  const StandIn card(kernels, *host);
  const u64 chunks =
      card_chunks(job, card, {BlendSources(weights), steps, width_for(weights.size() - 1)});
  std::vector<u64> expected;
  std::vector<u64> counts;
  const double alone = cpu_seconds([&] { expected = Blend(job, *host, weights, steps).counts(); });
  const double with_card = cpu_seconds([&] {
    counts = Blend(job, card, weights, steps, BlendPlan{true, chunks}).counts();
  });
  if (counts != expected) throw std::logic_error("the two blends differ");
  std::cout << alone << " " << with_card - in_kernel << " " << chunks << "\n";
}

void run(const std::string& weights_path, u64 steps, u64 threads, const std::string& out_path) {
  const File file = File::open(weights_path);
  std::vector<double> weights(file.status().size / sizeof(double));
  file.read(0, weights.data(), file.status().size);
  const Communicator comm;
  Memory memory(UINT64_MAX, "");
  Journal journal(false);
  const Job job{comm, memory, journal, threads};
  if (out_path == "--host-share") return time_host_share(job, weights, steps);

  // As the peer's, the arrays are touched before the clock starts.
  BufferSink<u16> sources(memory, steps);
  BufferSink<u64> samples(memory, steps);
  const auto start = std::chrono::steady_clock::now();
  const auto device = choose_device(job, "cpu");
  Blend(job, *device, weights, steps).write(job, 0, sources, samples);
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
            << "\n";

  const File out = File::create(out_path);
  out.write(0, samples.values.data(), 8 * steps);
  out.write(8 * steps, sources.values.data(), 2 * steps);
}

}  // namespace
}  // namespace corpuscat

int main(int /*count*/, char** words) {
  corpuscat::run(words[1], std::stoull(words[2]), std::stoull(words[3]), words[4]);
}
