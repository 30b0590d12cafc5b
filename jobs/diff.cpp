#include "inspect/diff.hpp"

#include <iostream>

#include "base/machine.hpp"
#include "catalog/describe.hpp"
#include "commands.hpp"
#include "support/flags.hpp"

namespace corpuscat {

int run_diff(const Words& words) {
  Flags flags("diff", "A.h5 B.h5 [OPTION...]",
              "Compare two catalogs: shards, recipes, mixtures, and the first sample at which the "
              "runs part.");
  flags.add("json", nullptr, "Print JSON");
  flags.add("exit-code", nullptr, "Exit with 1 unless they are the same snapshot");
  if (!flags.parse(words)) return 0;
  if (flags.positional().size() != 2)
    throw UsageError("name two catalogs; see corpuscat diff --help");
  const auto facts = diff(CatalogFile(flags.positional()[0]), CatalogFile(flags.positional()[1]),
                          default_threads(1));
  std::cout << (flags.is_on("json") ? json_text(facts) : diff_text(facts));
  return flags.is_on("exit-code") && facts["same"] == false ? 1 : 0;
}

}  // namespace corpuscat
