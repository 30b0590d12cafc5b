#include "scan/exclusions.hpp"

#include <unordered_map>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "recipe/exclusion_list.hpp"
#include "recipe/text_file.hpp"
#include "recipe/values.hpp"
#include "storage/file.hpp"

namespace corpuscat {
namespace {

/// A Megatron shard goes by its prefix.
std::string stem_of(std::string path) {
  if (path.ends_with(".bin") || path.ends_with(".idx")) path.resize(path.size() - 4);
  return path;
}

class ShardFinder {
 public:
  explicit ShardFinder(const Inventory& inventory) : inventory_(inventory) {
    for (const Shard& shard : inventory.shards) {
      if (!shard.is_retired()) by_path_[stem_of(shard.full_path())].push_back(&shard);
    }
  }

  /// Each row of that shard. None if it exists, but is not in the catalog.
  std::vector<const Shard*> find(std::string_view name, const std::string& base) const {
    std::vector<std::string> paths = {absolute(name, base)};
    for (const std::string& root : inventory_.roots) paths.push_back(absolute(name, root));
    const std::vector<const Shard*>* rows = nullptr;
    for (const std::string& path : paths) {
      const auto found = by_path_.find(stem_of(path));
      if (found == by_path_.end()) continue;
      if (rows != nullptr && rows != &found->second)
        throw BadValue(cat("'", name, "' names more than one shard; give its absolute path"));
      rows = &found->second;
    }
    if (rows != nullptr) return *rows;
    for (const std::string& path : paths) {
      for (const std::string& file : {path, path + ".bin"}) {
        if (status_of(file).kind == Status::Kind::kFile) return {};
      }
    }
    throw BadValue(cat("there is no shard '", name, "'"));
  }

 private:
  const Inventory& inventory_;
  std::unordered_map<std::string, std::vector<const Shard*>> by_path_;
};

}  // namespace

void exclude_documents(const std::vector<std::string>& lists, Inventory& inventory,
                       Journal& journal) {
  if (lists.empty()) return;
  const ShardFinder finder(inventory);
  auto& excluded = inventory.excluded;
  for (const std::string& list : lists) {
    const std::string base = base_of(list);
    std::unordered_map<std::string, std::vector<const Shard*>> known;
    read_exclusion_list(list, [&](std::string_view name, u64 document) {
      auto rows = known.find(std::string(name));
      if (rows == known.end()) {
        rows = known.emplace(name, finder.find(name, base)).first;
        if (rows->second.empty())
          journal.warn(
              "exclusions without effect",
              cat(list, " names ", name, ", which is not in this catalog under that name"));
      }
      for (const Shard* shard : rows->second) {
        if (document >= shard->facts().documents)
          throw BadValue(cat("there is no document ", document, ": ", name, " has ",
                             with_commas(shard->facts().documents), ", counted from 0"));
        excluded.push_back(shard->first_document + document);
      }
    });
    if (known.empty()) journal.warn("exclusions without effect", list + " names no document");
  }
  std::ranges::sort(excluded);
  excluded.erase(std::unique(excluded.begin(), excluded.end()), excluded.end());
  journal.note(cat("excluded ", counted(excluded.size(), "document")));
}

}  // namespace corpuscat
