#include <iostream>

#include "base/text.hpp"
#include "commands.hpp"
#include "support/flags.hpp"

namespace corpuscat {

int run_export(const Words& words) {
  const std::string target = words.empty() ? "" : words[0];
  if (target == "megatron-cache") return run_export_megatron({words.begin() + 1, words.end()});
  if (target != "--help" && target != "-h") {
    throw UsageError(cat("export takes a target first", suggestion(target, {"megatron-cache"}),
                         "; see corpuscat export --help"));
  }
  std::cout << "Write another tool's index files from a catalog.\n\n"
               "Usage: corpuscat export TARGET OUT.h5 [OPTION...]\n\n"
               "  megatron-cache   The files that Megatron looks for in --data-cache-path\n";
  return 0;
}

}  // namespace corpuscat
