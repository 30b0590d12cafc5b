#include "commands.hpp"
#include "support/build_request.hpp"
#include "support/launch.hpp"

namespace corpuscat {

int run_build(const Words& words) {
  Flags flags("build", "[RECIPE.yaml] -o OUT.h5 [OPTION...]",
              "Index the data and write a catalog: alone, or under mpirun or srun. Flags override "
              "the recipe.");
  BuildRequest::add_flags(flags);
  add_output_flags(flags);
  return launch(flags, words, [&](const Job& job) {
    const Output output = output_of(flags);
    const BuildRequest request(job, flags);
    Build(job, request.recipe, request.device, output, request.lineage).write();
    sum_up(job, flags, output);
  });
}

}  // namespace corpuscat
