#include "support/launch.hpp"
#include "support/recipe_flags.hpp"
#include "support/strict.hpp"

namespace corpuscat {

int run_scan(const Words& words) {
  Flags flags(
      "scan", "PATH... -o OUT.h5 [OPTION...]",
      "Write a catalog that holds the file table alone. Each PATH is a tree, as for --data.");
  add_data_flags(flags);
  add_output_flags(flags);
  add_strict_flag(flags);
  return launch(flags, words, [&](const Job& job) {
    const Output output = output_of(flags);
    Recipe recipe = recipe_from(job, flags, "", flags.positional());
    {
      const Lineage new_run;
      CatalogBuilder catalog(job, recipe, new_run);
      catalog.open(output);
      const ScannedData data = scan_files(job, recipe, new_run, scan_checkpoint(job, output));
      catalog.declare_scan(data.inventory);
      check_strictly(job, flags);
      catalog.write_files();
      catalog.publish(data.inventory);
    }
    sum_up(job, flags, output, nlohmann::ordered_json::object());
  });
}

}  // namespace corpuscat
