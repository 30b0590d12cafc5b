#include "base/process_id.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>

#include "base/hash.hpp"
#include "base/machine.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

struct ProcessStatus {
  char state = 0;
  /// This counts clock ticks since the boot. It tells apart two processes that had one pid.
  u64 start = 0;
};

std::optional<ProcessStatus> status_of_process(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(cat("/proc/", pid, "/stat")), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // The name may hold anything.
  ProcessStatus status;
  fields >> status.state;
  std::string skipped;
  for (int field = 4; field < 22; ++field) fields >> skipped;
  if (!(fields >> status.start)) return std::nullopt;
  return status;
}

/// Returns a value that is the same for all processes that see the same pids. Without a fitting
/// /proc, no other process gets that value.
u32 pid_space() {
  static const u32 space = [] {
    std::error_code error;
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    const std::string pids = std::filesystem::read_symlink("/proc/self/ns/pid", error);
    if (boot.empty() || pids.empty() ||
        std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid()))
      return u32{std::random_device()()};
    const std::string all = cat(host_name(), boot, pids);
    return static_cast<u32>(hash64(all.data(), all.size()));
  }();
  return space;
}

}  // namespace

const std::string& own_process_id() {
  static const std::string id = cat(std::hex, pid_space(), "-", getpid(), "-",
                                    status_of_process(getpid()).value_or(ProcessStatus()).start);
  return id;
}

Liveness liveness_of(std::string_view text) {
  u32 space = 0;
  pid_t pid = 0;
  u64 start = 0;
  char hyphen = 0;
  std::istringstream fields{std::string(text)};
  if (!(fields >> std::hex >> space >> hyphen >> pid >> hyphen >> start) || space != pid_space() ||
      pid <= 0)
    return Liveness::kUnknown;
  if (const auto status = status_of_process(pid))
    return status->start == start && status->state != 'Z' ? Liveness::kAlive : Liveness::kDead;
  // /proc may hide the processes of other users.
  return kill(pid, 0) != 0 && errno == ESRCH ? Liveness::kDead : Liveness::kUnknown;
}

}  // namespace corpuscat
