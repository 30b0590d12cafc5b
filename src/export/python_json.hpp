#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace corpuscat {

/// Returns what Python's `json.dumps(value, indent=4)` gives, byte for byte.
std::string python_json(const nlohmann::ordered_json& value);

}  // namespace corpuscat
