#include <iostream>

#include "base/text.hpp"
#include "commands.hpp"
#include "support/flags.hpp"

namespace corpuscat {

int run_export(const Words& words) {
  const std::string target = words.empty() ? "" : words[0];
  if (target == "megatron-cache") return run_export_megatron({words.begin() + 1, words.end()});
  if (target == "fms-counts") return run_export_fms({words.begin() + 1, words.end()});
  if (target == "mosaic-index") return run_export_mosaic({words.begin() + 1, words.end()});
  if (target != "--help" && target != "-h") {
    throw UsageError(cat("export takes a target first",
                         suggestion(target, {"megatron-cache", "fms-counts", "mosaic-index"}),
                         "; see corpuscat export --help"));
  }
  std::cout << "Write another tool's index files from a catalog.\n\n"
               "Usage: corpuscat export TARGET OUT.h5 [OPTION...]\n\n"
               "  megatron-cache   The files that Megatron looks for in --data-cache-path\n"
               "  fms-counts       The count file that fms-fsdp reads in place of opening shards\n"
               "  mosaic-index     An index.json for the catalog's MosaicML shards\n";
  return 0;
}

}  // namespace corpuscat
