#include "report/report.hpp"

#include <iostream>

#include "base/machine.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "scan/stamps.hpp"
#include "storage/draft.hpp"
#include "support/flags.hpp"

namespace corpuscat {

int run_report(const Words& words) {
  Flags flags("report", "OUT.h5 -o OUT.html",
              "Write one HTML page about a catalog. It needs no network, and opens no shard.");
  flags.add("o,output", "OUT.html", "The page to write");
  if (!flags.parse(words)) return 0;
  const std::string output = flags.required("output");
  if (!output.ends_with(".html") && !output.ends_with(".htm"))
    throw UsageError("the page's name must end in .html, so that it replaces no data");
  const CatalogFile catalog(flags.only_positional("catalog"));
  save_text(absolute(output), report_page(catalog, stored_warnings(catalog), default_threads(1)));
  std::cout << printable(output) << "\n";
  return 0;
}

}  // namespace corpuscat
