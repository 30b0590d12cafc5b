#include <iostream>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "export/fms_counts.hpp"
#include "storage/draft.hpp"
#include "support/flags.hpp"
#include "support/whole_shards.hpp"

namespace corpuscat {

int run_export_fms(const Words& words) {
  Flags flags("export fms-counts", "OUT.h5 [OPTION...]",
              "Write the count file that fms-fsdp reads, in meta/ beside each dataset's folder, "
              "and print its path.");
  flags.add_repeatable(
      "datasets", "A,B",
      "As fms-fsdp's setting: folders below the catalog's root (default: the first-level ones)");
  flags.add("o,output", "FILE", "Write it here instead");
  if (!flags.parse(words)) return 0;
  Words datasets;
  for (const std::string& list : flags.all("datasets")) {
    for (const std::string_view name : split_at(list, ',')) datasets.emplace_back(trim(name));
  }
  Journal journal(true);
  const CatalogFile catalog(flags.only_positional("catalog"));
  warn_of_whole_shards(catalog, journal);
  auto texts = fms_count_files(catalog, datasets, journal);
  journal.close();
  if (flags.has("output")) {
    if (texts.size() > 1)
      throw UsageError(
          "these datasets lie in different folders, and each needs its own file; leave out "
          "--output");
    texts = {{absolute(flags.required("output")), texts.begin()->second}};
  }
  for (const auto& entry : texts) refuse_rival_count_files(entry.first);
  for (const auto& [path, text] : texts) {
    save_text(path, text);
    std::cout << printable(path) << "\n";
  }
  return 0;
}

}  // namespace corpuscat
