#pragma once

#include <deque>
#include <map>

#include "base/journal.hpp"
#include "scan/filter.hpp"
#include "scan/listings.hpp"

// What the tools that write datasets leave beside them: shards of an earlier run, unfinished work,
// and side files in a format that could pass for data.
namespace corpuscat {

/// Whether `Conventions` may leave out a folder of this name, so that listing it could be in vain.
bool may_be_no_data(std::string_view folder_name);

class Conventions {
 public:
  /// The paths that one manifest lists.
  struct List {
    std::string file;  ///< its whole path
    std::string base;  ///< its folder, below the source
    std::string_view ending;
    const Filter* filter = nullptr;
    std::unordered_map<std::string_view, bool> is_found;
  };

  /// A folder that is being visited.
  struct Place {
    const Listing& listing;
    const Filter& filter;
    std::string path;  ///< below the source
    std::string shown;
    List* list = nullptr;  ///< the manifest in force: its own, or one from above
  };

  /// Sets `place.list` if the folder has a manifest.
  void enter(Place& place);
  /// Whether an entry is data. Call it for each folder and shard that the globs take. `is_pinned`
  /// says that the catalog that is rebuilt has it, and is asked only if it would be left out.
  bool takes(const Place& place, const Entry& entry,
             const std::function<bool(const std::string&)>& is_pinned);

  /// Says what was left out, and returns a fault for each listed shard that was not found.
  std::vector<Fault> finish(Journal& journal) const;

 private:
  struct Reason {
    std::string text;
    bool is_warning = false;

    auto operator<=>(const Reason&) const = default;
  };

  static std::optional<Reason> reason_against(const Place& place, const Entry& entry);

  std::deque<List> lists_;
  std::map<Reason, std::pair<std::string, u64>> left_out_;  ///< an example, and the count
};

}  // namespace corpuscat
