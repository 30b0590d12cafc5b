#include "support/scan_catalog.hpp"

#include "support/strict.hpp"

namespace corpuscat {

Words write_scan_catalog(const Job& job, const Flags& flags, Recipe& recipe, const Lineage& lineage,
                         const Output& output) {
  CatalogBuilder catalog(job, recipe, lineage);
  catalog.open(output);
  const ScannedData data = scan_files(job, recipe, lineage, scan_checkpoint(job, output));
  catalog.declare_scan(data.inventory);
  check_strictly(job, flags);
  Words warnings = job.journal.warnings();
  catalog.write_files();
  catalog.publish(data.inventory, warnings);
  return warnings;
}

}  // namespace corpuscat
