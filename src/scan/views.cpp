#include "scan/views.hpp"

#include <mntent.h>

#include <algorithm>
#include <map>

#include "base/hash.hpp"
#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "formats/formats.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

constexpr u64 kMostPaths = 1024;

/// What one rank sees in a folder. Logs and drafts come and go, so other files do not count.
struct Contents {
  u64 names = 0;
  u64 hash = 0;  ///< of the names, and of some files' sizes
  i64 error = 0;

  bool operator==(const Contents&) const = default;
  std::string text() const {
    if (error == 0) return "sees " + counted(names, "name");
    return cat("cannot list it (", system_reason(static_cast<int>(error)), ")");
  }
};

Contents contents_of(const std::string& folder) {
  constexpr u64 kMostSizes = 64;
  Contents contents;
  std::map<u64, std::string> sampled;  // by the hash of the name
  contents.error =
      list_folder(folder, [&](std::string_view name, std::optional<Status::Kind> known) {
        if (name.starts_with('.')) return;
        const std::string path = join(folder, name);
        const Status::Kind kind = known ? *known : status_of(path, false).kind;
        if (role_of(name) == Role::kStray && kind == Status::Kind::kFile) return;
        const u64 hash = hash64(name.data(), name.size());
        ++contents.names;
        contents.hash += hash;
        if (kind == Status::Kind::kFile) sampled.emplace(hash, path);
        if (sampled.size() > kMostSizes) sampled.erase(sampled.begin());
      });
  for (const auto& [hash, path] : sampled) contents.hash += (hash | 1) * status_of(path).size;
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

bool may_be_copies(const Job& job, const std::string& folder) {
  return job.comm.spans_nodes() && !is_remote(folder) &&
         broadcast(job.comm, is_on_local_disk(folder) ? u64{1} : 0) != 0;
}

void compare_links(const Job& job, std::vector<std::string> links) {
  links.resize(least(links.size(), kMostPaths));
  if (job.comm.size() == 1 || links.empty()) return;
  std::vector<u8> own;
  for (const std::string& link : links) own.push_back(status_of(link).error == 0 ? 1 : 0);
  const std::vector<u8> all = all_gather(job.comm, own);
  const auto names = all_gather(job.comm, std::vector<std::string>{job.comm.name()});
  fail_together(job.comm, [&] {
    for (u64 at = 0; at < all.size(); ++at) {
      if (all[at] == all[at % links.size()]) continue;
      const u64 rank = at / links.size();
      throw DataError(links[at % links.size()], "",
                      cat(names[all[at] == 0 ? rank : 0], " cannot follow this symlink, but ",
                          names[all[at] == 0 ? 0 : rank], " can; mount its target on every node"));
    }
  });
}

void compare_views(const Job& job, const std::set<std::string>& folders) {
  if (job.comm.size() == 1) return;
  std::vector<std::pair<u64, std::string>> chosen;
  for (const std::string& folder : folders) {
    if (!is_remote(folder)) chosen.emplace_back(std::ranges::count(folder, '/'), folder);
  }
  if (chosen.empty()) return;
  std::ranges::sort(chosen);
  chosen.resize(least(chosen.size(), kMostPaths));
  std::vector<Contents> own(chosen.size());
  parallel_for(own.size(), {job.threads, job.io_threads},
               [&](u64 i) { own[i] = contents_of(chosen[i].second); });
  const std::vector<Contents> all = all_gather(job.comm, own);
  const auto names = all_gather(job.comm, std::vector<std::string>{job.comm.name()});
  fail_together(job.comm, [&] {
    std::vector<Fault> faults;
    for (u64 i = 0; i < chosen.size(); ++i) {
      u64 rank = 1;
      while (rank < names.size() && all[rank * own.size() + i] == all[i]) ++rank;
      if (rank == names.size()) continue;
      const Contents& other = all[rank * own.size() + i];
      faults.push_back(
          {chosen[i].second, "",
           cat("the ranks do not see the same folder: ", names[0], " ", all[i].text(), ", but ",
               names[rank], " ",
               other.text() == all[i].text() ? "sees other names or sizes" : other.text(),
               "; it must be mounted on every node, and not be written to")});
    }
    throw_if_any(std::move(faults));
  });
}

}  // namespace corpuscat
