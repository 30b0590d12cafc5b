#include "scan/views.hpp"

#include <mntent.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/pacer.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "formats/formats.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

/// What one rank sees in a folder. Logs and drafts come and go, so other files do not count.
struct Contents {
  u64 names = 0;
  u64 hash = 0;
  i64 error = 0;

  bool operator==(const Contents&) const = default;
  std::string text() const {
    if (error == 0) return "sees " + counted(names, "name");
    return cat("cannot list it (", system_reason(static_cast<int>(error)), ")");
  }
};

Contents contents_of(const std::string& folder) {
  Contents contents;
  contents.error =
      list_folder(folder, [&](std::string_view name, std::optional<Status::Kind> kind) {
        if (name.starts_with('.')) return;
        if (role_of(name) == Role::kStray &&
            (kind ? *kind : status_of(join(folder, name), false).kind) == Status::Kind::kFile)
          return;
        ++contents.names;
        contents.hash += hash64(name.data(), name.size());
      });
  return contents;
}

std::vector<std::string> mount_points() {
  std::set<std::string> points;
  if (FILE* table = setmntent("/proc/self/mounts", "re")) {
    while (const mntent* mount = getmntent(table)) points.emplace(mount->mnt_dir);
    endmntent(table);
  }
  return {points.begin(), points.end()};
}

}  // namespace

std::set<std::string> uneven_mounts(const Job& job) {
  if (job.comm.size() == 1) return {};
  // Ranks mostly agree, so only what differs from the first one's table travels.
  const std::vector<std::string> own = mount_points();
  std::vector<std::string> differing;
  std::ranges::set_symmetric_difference(own, broadcast(job.comm, own),
                                        std::back_inserter(differing));
  differing = all_gather(job.comm, std::move(differing));
  return {differing.begin(), differing.end()};
}

void compare_views(const Job& job, const std::set<std::string>& folders) {
  constexpr u64 kMostFolders = 1024;
  if (job.comm.size() == 1) return;
  std::vector<std::pair<u64, std::string>> chosen;
  for (const std::string& folder : folders) {
    if (!is_remote(folder)) chosen.emplace_back(std::ranges::count(folder, '/'), folder);
  }
  if (chosen.empty()) return;
  std::ranges::sort(chosen);
  chosen.resize(least(chosen.size(), kMostFolders));
  std::vector<Contents> own(chosen.size());
  paced_for(own.size(), job.threads, job.io_threads,
            [&](u64 i) { own[i] = contents_of(chosen[i].second); });
  const std::vector<Contents> all = all_gather(job.comm, own);
  const auto names = all_gather(job.comm, std::vector<std::string>{job.comm.name()});
  fail_together(job.comm, [&] {
    std::vector<Fault> faults;
    for (u64 i = 0; i < chosen.size(); ++i) {
      u64 rank = 1;
      while (rank < names.size() && all[rank * own.size() + i] == all[i]) ++rank;
      if (rank == names.size()) continue;
      faults.push_back({chosen[i].second, "",
                        cat("the ranks do not see the same folder: ", names[0], " ", all[i].text(),
                            ", but ", names[rank], " ", all[rank * own.size() + i].text(),
                            "; it must be mounted on every node, and not be written to")});
    }
    throw_if_any(std::move(faults));
  });
}

}  // namespace corpuscat
