// Times the blend into the same two arrays that Megatron's build_blending_indices fills.
// Usage: time_blend WEIGHTS.f64 STEPS THREADS OUT. Prints the seconds, and writes both arrays.
#include <chrono>
#include <iostream>

#include "index/blend.hpp"
#include "index/choose_device.hpp"
#include "storage/file.hpp"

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

void run(const std::string& weights_path, u64 steps, u64 threads, const std::string& out_path) {
  const File file = File::open(weights_path);
  std::vector<double> weights(file.status().size / sizeof(double));
  file.read(0, weights.data(), file.status().size);
  const Communicator comm;
  Memory memory(UINT64_MAX, "");
  Journal journal(false);
  const Job job{comm, memory, journal, threads};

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
