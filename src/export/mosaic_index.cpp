#include "export/mosaic_index.hpp"

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "catalog/array_names.hpp"
#include "catalog/tables.hpp"
#include "export/mosaic_merge.hpp"
#include "formats/mosaic_index.hpp"

namespace corpuscat {

std::string mosaic_index(const CatalogFile& catalog, const std::string& folder) {
  const FileTable files(catalog);
  const Strings entries =
      catalog.has(arrays::kFilesEntry) ? catalog.strings(arrays::kFilesEntry) : Strings();
  std::string text(kIndexStart);
  std::optional<std::pair<u64, std::string>> first;
  for (u64 f = 0; f < entries.size(); ++f) {
    if (entries[f].empty() || !files.counts(f)) continue;
    std::string spelled;
    const MosaicShard shard = parse_mosaic_shard(catalog.path(), std::string(entries[f]), spelled);
    if (first) text += ", ";
    if (!first) first = {f, shard.columns};
    if (shard.columns != first->second) {
      throw DataError(files.full_path(f), "",
                      cat("it has the columns ", shard.columns, ", but ",
                          files.full_path(first->first), " has ", first->second));
    }
    shard.append_to(text, basename_prefix(folder, std::string(parent_of(files.full_path(f)))));
  }
  if (!first) throw DataError(catalog.path(), "", "it has no MosaicML shard");
  return text += kIndexEnd;
}

}  // namespace corpuscat
