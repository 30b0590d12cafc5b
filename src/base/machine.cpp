#include "base/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace corpuscat {

u64 default_threads(u64 local_ranks) {
  const auto online = static_cast<u64>(sysconf(_SC_NPROCESSORS_ONLN));
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const u64 bound = known ? static_cast<u64>(CPU_COUNT(&allowed)) : online;
  return most(1, least(bound, online / local_ranks));
}

u64 available_memory() {
  u64 limit = static_cast<u64>(sysconf(_SC_PHYS_PAGES)) * static_cast<u64>(sysconf(_SC_PAGESIZE));
  const auto lower_to = [&](const std::string& file) {
    if (u64 value = 0; std::ifstream(file) >> value) limit = least(limit, value);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    // Slurm sets the limit on the job's group, which is an ancestor of the task's.
    std::filesystem::path group = line.substr(line.rfind(':') + 1);
    for (;; group = group.parent_path()) {
      lower_to(unified ? "/sys/fs/cgroup" + group.string() + "/memory.max"
                       : "/sys/fs/cgroup/memory" + group.string() + "/memory.limit_in_bytes");
      if (!group.has_relative_path()) break;
    }
  }
  return limit;
}

}  // namespace corpuscat
