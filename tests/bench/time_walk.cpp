// Times the walk alone: it lists a tree and stats each shard, and opens none.
// Usage: time_walk FOLDER. Prints the seconds and the number of shards.
#include <chrono>
#include <iostream>

#include "base/machine.hpp"
#include "scan/walk.hpp"
#include "storage/file.hpp"

namespace corpuscat {
namespace {

void run(const std::string& folder) {
  const auto start = std::chrono::steady_clock::now();
  const Communicator comm;
  Memory memory(UINT64_MAX, "");
  Journal journal(false);
  const Job job{comm, memory, journal, default_threads(1), 256};
  ShardStore store(memory);
  const auto measure = [](const ShardRef& shard, bool /*is_link*/) {
    ProbeState state;
    state.identity = status_of(shard.path).identity;
    return state;
  };
  std::vector<WalkRoot> roots(1);
  roots[0].top.path = folder;
  roots[0].real = real_path(folder);
  const Walk walk(
      job, roots, measure, [](const std::string&) { return false; }, store);
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
            << " " << walk.shards.size() << "\n";
}

}  // namespace
}  // namespace corpuscat

int main(int /*count*/, char** words) { corpuscat::run(words[1]); }
