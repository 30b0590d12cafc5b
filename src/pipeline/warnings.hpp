#pragma once

#include "pipeline/build.hpp"

namespace corpuscat {

/// The one warning that `--strict` lets pass: to have no validation data is a choice.
inline constexpr std::string_view kNoValidation =
    "the validation split is empty; --split 99,1 would set some documents aside";

/// What `info --json` would print as `splits`.
nlohmann::ordered_json planned_splits(const PlannedBuild& build);

/// What looks wrong in a planned build. `plan` and `build` both give these.
std::vector<std::string> warnings_of(const PlannedBuild& build);

/// For `--json`: the warnings that the job has printed, and then `more`.
std::vector<std::string> all_warnings(const Journal& journal, const std::vector<std::string>& more);

/// Keeps the first few warnings, and adds one that counts the rest.
std::vector<std::string> first_warnings(std::vector<std::string> warnings);

}  // namespace corpuscat
