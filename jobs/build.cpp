#include "commands.hpp"
#include "pipeline/warnings.hpp"
#include "support/build_request.hpp"
#include "support/launch.hpp"
#include "support/strict.hpp"

namespace corpuscat {

int run_build(const Words& words) {
  Flags flags("build", "[RECIPE.yaml] -o OUT.h5 [OPTION...]",
              "Index the data and write a catalog: alone, or under mpirun or srun. Flags override "
              "the recipe.");
  BuildRequest::add_flags(flags);
  add_output_flags(flags);
  add_strict_flag(flags);
  return launch(flags, words, [&](const Job& job) {
    const Output output = output_of(flags);
    BuildRequest request(job, flags);
    nlohmann::ordered_json more;
    {
      Build build(job, request.recipe, request.device, output, request.lineage);
      std::vector<std::string> warnings;
      if (job.comm.is_root() && request.device) warnings = warnings_of(request.recipe, build);
      check_strictly(job, flags, warnings);
      for (const std::string& warning : first_warnings(warnings))
        job.journal.note("warning: " + warning);
      more["warnings"] = all_warnings(job.journal, warnings);
      if (auto changes = build.changes(); !changes.is_null()) more["changes"] = std::move(changes);
      build.write();
    }
    sum_up(job, flags, output, more);
  });
}

}  // namespace corpuscat
