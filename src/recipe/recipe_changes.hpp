#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace corpuscat {

/// A list of `{key, before, after}` for two recipes in JSON. A key has a dot between its levels.
nlohmann::ordered_json recipe_changes(const nlohmann::ordered_json& before,
                                      const nlohmann::ordered_json& after);

/// One of those, on a line.
std::string recipe_change_text(const nlohmann::ordered_json& change);

}  // namespace corpuscat
