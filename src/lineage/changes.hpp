#pragma once

#include <nlohmann/json_fwd.hpp>

#include "lineage/matching.hpp"
#include "lineage/parent.hpp"

// What a continued run has changed, for its user to check.
namespace corpuscat {

/// Shards go by their whole paths.
struct ShardChanges {
  struct Followed {
    std::string from;
    std::string to;
    u64 appended = 0;  ///< documents
  };

  std::vector<std::string> added;
  std::vector<Followed> followed;  ///< those that were renamed, moved or appended to
  std::vector<std::string> retired;
};

/// Of an inventory that has not inherited yet.
ShardChanges shard_changes(const FileTable& files, const Inventory& inventory,
                           const Matches& matches);

/// What `--json` prints as `changes`. `train` is the plan of that split.
nlohmann::ordered_json describe_changes(const Parent& parent, const Recipe& recipe,
                                        const Inventory& inventory, const ShardChanges& shards,
                                        const SplitPlan& train);

/// The same for a reader.
std::string changes_text(const nlohmann::ordered_json& changes);

}  // namespace corpuscat
