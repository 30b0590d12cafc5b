#include <iostream>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "catalog/array_names.hpp"
#include "export/mosaic_index.hpp"
#include "storage/draft.hpp"
#include "support/flags.hpp"
#include "support/whole_shards.hpp"

namespace corpuscat {

int run_export_mosaic(const Words& words) {
  Flags flags("export mosaic-index", "OUT.h5 [--dir DIR]",
              "Write an index.json for a catalog's MosaicML shards, and print its path.");
  flags.add("dir", "DIR", "The folder to give to StreamingDataset (default: the catalog's root)");
  flags.add("force", nullptr,
            "Replace an index.json that is there. Shards that only it lists are then in none");
  if (!flags.parse(words)) return 0;
  const CatalogFile catalog(flags.only_positional("catalog"));
  Journal journal(true);
  warn_of_whole_shards(catalog, journal);
  const std::string folder =
      absolute(flags.text("dir", std::string(catalog.strings(arrays::kLocationRoot)[0])));
  const std::string path = join(folder, "index.json");
  const std::string text = mosaic_index(catalog, folder);
  if (!flags.is_on("force") && status_of(path).error == 0 && File::open(path).read_all() != text) {
    throw DataError(path, "",
                    "another index is there; name another folder with --dir, or give --force");
  }
  save_text(path, text);
  std::cout << printable(path) << "\n";
  return 0;
}

}  // namespace corpuscat
