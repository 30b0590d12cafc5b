#include <iostream>

#include "base/text.hpp"
#include "catalog/describe.hpp"
#include "commands.hpp"
#include "pipeline/forecast.hpp"
#include "pipeline/warnings.hpp"
#include "support/build_request.hpp"
#include "support/launch.hpp"
#include "support/strict.hpp"

namespace corpuscat {

int run_plan(const Words& words) {
  Flags flags(
      "plan", "[RECIPE.yaml] [OPTION...]",
      "Say what `build` would do with the same arguments, and what it needs. Nothing is written.");
  BuildRequest::add_flags(flags);
  add_output_flags(flags);
  add_strict_flag(flags);
  return launch(flags, words, [&](const Job& job) {
    BuildRequest request(job, flags);
    const Build build(job, request.recipe, request.device, {}, request.lineage);
    job.journal.close();
    std::string arguments;
    for (const std::string& word : words)
      arguments += word == "--json" ? "" : " " + shell_word(word);
    auto facts = forecast(job, request.recipe, build,
                          arguments + (flags.has("output") ? "" : " -o catalog.h5"));
    check_strictly(job, flags, job.comm.is_root() ? facts["warnings"].get<Words>() : Words());
    if (!job.comm.is_root()) return;
    if (flags.is_on("json")) facts["warnings"] = all_warnings(job.journal, facts["warnings"]);
    std::cout << (flags.is_on("json") ? json_text(facts) : forecast_text(facts));
  });
}

}  // namespace corpuscat
