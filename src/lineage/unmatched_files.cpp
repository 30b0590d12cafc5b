#include "lineage/unmatched_files.hpp"

#include <set>
#include <unordered_map>

#include "cluster/spread.hpp"
#include "scan/difference.hpp"
#include "scan/reopened_shard.hpp"
#include "scan/stored_shard.hpp"
#include "storage/file.hpp"

namespace corpuscat {
namespace {

/// For each root that is no longer scanned, the one root in which its files were found again under
/// the same paths. The other roots stay as they are.
std::vector<std::string> roots_now(const FileTable& files, const Inventory& inventory,
                                   const Matches& matches) {
  std::vector<std::set<u64>> targets(files.roots.size());
  for (u64 f = 0; f < files.size(); ++f) {
    if (matches.successor[f] == kNoRow) continue;
    const Shard& shard = inventory.shards[matches.successor[f]];
    if (shard.path() == files.path[f]) targets[files.root[f]].insert(shard.folder->root);
  }
  std::vector<std::string> roots = files.roots;
  for (u64 r = 0; r < roots.size(); ++r) {
    if (targets[r].size() == 1 && std::ranges::count(inventory.roots, roots[r]) == 0)
      roots[r] = inventory.roots[*targets[r].begin()];
  }
  return roots;
}

/// Whether the file at `path`, which has the size of `file`, is known to be another.
bool is_another_file(const FileTable& files, u64 file, const std::string& path,
                     const ShardOptions& options) try {
  const ReopenedShard shard(path, files.format_of(file), files.entry_of(file),
                            stored_options(files, file, options), {});
  // Another end id cuts an unchanged flat array into other documents.
  if (shard.facts().format == Format::kFlat && shard.facts().fingerprint != files.fingerprint[file])
    return false;
  return !difference(files, file, shard.facts()).empty();
} catch (const DataError&) {  // Its index may be gone, which a reader does not need.
  return false;
}

struct FileCheck {
  bool has_moved = false;
  bool is_there = false;
  bool is_overwritten = false;
};

}  // namespace

std::map<u64, UnmatchedFile> find_unmatched_files(const Job& job, const FileTable& files,
                                                  const Inventory& inventory,
                                                  const Matches& matches) {
  std::vector<u64> rows;
  for (u64 f = 0; f < files.size(); ++f) {
    if (matches.first_row[f] == f && matches.successor[f] == kNoRow) rows.push_back(f);
  }
  if (rows.empty()) return {};
  const std::vector<std::string> roots = roots_now(files, inventory, matches);
  std::unordered_map<std::string, u64> scanned;
  for (u64 s = 0; s < inventory.shards.size(); ++s)
    scanned.try_emplace(inventory.shards[s].full_path(), s);

  const std::vector<FileCheck> checks = spread(job, rows.size(), [&](u64 i) {
    const u64 f = rows[i];
    std::string path = files.full_path(f);
    Status status = status_of(path);
    const bool has_moved = status.error != 0 && roots[files.root[f]] != files.root_of(f);
    if (has_moved) status = status_of(path = join(roots[files.root[f]], files.path[f]));
    const bool has_size = status.error == 0 && status.size == files.bytes[f];
    const auto occupant = scanned.find(path);
    const bool is_overwritten =
        occupant != scanned.end()
            ? !is_read_differently(files, f, inventory, inventory.shards[occupant->second])
            : has_size && matches.was_live[f] &&
                  is_another_file(files, f, path, inventory.options[0]);
    return FileCheck{has_moved, has_size && !is_overwritten, is_overwritten};
  });
  std::map<u64, UnmatchedFile> unmatched_files;
  for (u64 i = 0; i < rows.size(); ++i) {
    const u64 f = rows[i];
    const std::string& root = checks[i].has_moved ? roots[files.root[f]] : files.root_of(f);
    const auto occupant = scanned.find(join(root, files.path[f]));
    unmatched_files[f] = {root, occupant == scanned.end() ? kNoRow : occupant->second,
                          checks[i].is_there, checks[i].is_overwritten};
  }
  return unmatched_files;
}

}  // namespace corpuscat
