#include "tokenize/tree_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/periodic.hpp"
#include "base/process_id.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

constexpr std::string_view kLockPrefix = "lock-";
constexpr std::chrono::seconds kHeartbeat{1};
constexpr int kMissedHeartbeats = 10;

/// Opening the file makes an NFS client ask the server for its times. Returns zero if it is gone.
u64 last_touch(const std::string& path) try {
  return File::open(path).status().identity;
} catch (const DataError&) {
  return 0;
}

bool is_held(const std::string& path, std::string_view owner) {
  const Liveness liveness = liveness_of(owner);
  if (liveness != Liveness::kUnknown) return liveness == Liveness::kAlive;
  const u64 first = last_touch(path);
  for (int beat = 0; beat < kMissedHeartbeats && first != 0; ++beat) {
    std::this_thread::sleep_for(kHeartbeat);
    if (const u64 now = last_touch(path); now != first) return now != 0;
  }
  return false;
}

}  // namespace

TreeLock::TreeLock(const std::string& folder, const std::string& output)
    : path_(join(folder, std::string(kLockPrefix) + own_process_id())) {
  removal_.emplace([this] { std::remove(path_.c_str()); });
  File::create(path_).close();
  heartbeat_ =
      run_periodically(kHeartbeat, [this] { utimensat(AT_FDCWD, path_.c_str(), nullptr, 0); });
  std::vector<std::string> others;
  list_folder(folder, [&](std::string_view name, auto /*kind*/) {
    if (name.starts_with(kLockPrefix) && name != name_of(path_)) others.emplace_back(name);
  });
  for (const std::string& name : others) {
    if (is_held(join(folder, name), name.substr(kLockPrefix.size()))) {
      std::remove(path_.c_str());
      throw DataError(output, "", "another `corpuscat tokenize` is writing this tree");
    }
    std::remove(join(folder, name).c_str());
  }
}

TreeLock::~TreeLock() { std::remove(path_.c_str()); }

}  // namespace corpuscat
