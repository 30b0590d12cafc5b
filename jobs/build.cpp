#include "base/text.hpp"
#include "recipe/resolve.hpp"
#include "support/launch.hpp"
#include "support/recipe_flags.hpp"

namespace corpuscat {

int run_build(const Words& words) {
  Flags flags("build", "[RECIPE.yaml] -o OUT.h5 [OPTION...]",
              "Index the data and write a catalog: alone, or under mpirun or srun. Flags override "
              "the recipe.");
  flags.add("device", "NAME", "auto (default), cpu or cuda");
  add_data_flags(flags);
  add_run_flags(flags);
  return launch(flags, words, [&](const Job& job, const Output& output) {
    const std::string device = flags.text("device", "auto");
    if (device != "auto" && device != "cpu" && device != "cuda") {
      throw UsageError(cat("--device: '", device, "' is not auto, cpu or cuda"));
    }
    Recipe recipe =
        recipe_from(job, flags, flags.positional().empty() ? "" : flags.only_positional("recipe"));
    resolve_run(recipe);
    build_catalog(job, recipe, device, output);
  });
}

}  // namespace corpuscat
