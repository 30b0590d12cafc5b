#pragma once

#include "pipeline/build.hpp"

namespace corpuscat {

/// Collective. On rank 0, what `plan --json` prints: the counts that `info` would give, the
/// resources, and warnings. `arguments` are for the sbatch script.
nlohmann::ordered_json forecast(const Job& job, const Recipe& recipe, const Build& build,
                                const std::string& arguments);

/// The same for a reader.
std::string forecast_text(const nlohmann::ordered_json& facts);

}  // namespace corpuscat
