#include "base/hash.hpp"
#include "base/text.hpp"
#include "catalog/checksums.hpp"
#include "cluster/collectives.hpp"
#include "inspect/verify.hpp"

namespace corpuscat {

std::vector<Fault> verify_catalog(const Job& job, const CatalogFile& catalog,
                                  const std::string& prefix) {
  const Array stored = catalog.array("checksums");
  const Array stored_id = catalog.array("snapshot_id");
  const std::span<const ArrayPlace> arrays =
      std::span(catalog.places()).first(catalog.places().size() - 2);
  std::vector<u64> first_blocks = {0};
  for (const ArrayPlace& array : arrays)
    first_blocks.push_back(first_blocks.back() + ceil_div(array.bytes(), kChecksumBlockBytes));
  if (stored.size() != first_blocks.back() || stored.width() != sizeof(u64))
    catalog.damaged("directory", "the checksums do not fit the arrays");

  const auto check_block = [&](u64 block) {
    const u64 number = std::ranges::upper_bound(first_blocks, block) - first_blocks.begin() - 1;
    const ArrayPlace& array = arrays[number];
    const u64 begin = array.offset + (block - first_blocks[number]) * kChecksumBlockBytes;
    if (!array.name.starts_with(prefix)) return;
    const std::string_view bytes =
        catalog.read({begin, least(begin + kChecksumBlockBytes, array.offset + array.bytes())});
    if (hash64(bytes.data(), bytes.size()) != stored[block])
      catalog.damaged(cat("byte ", begin), cat("a block of ", array.name, " fails its checksum"));
    const u64 first = (begin - array.offset) / array.width();
    catalog.array(array.name).page_out({first, first + bytes.size() / array.width()});
  };
  const auto check_id = [&] {
    const std::string id = snapshot_id_of(
        arrays, {reinterpret_cast<const u64*>(stored.bytes().data()), stored.size()});
    if (id != catalog.snapshot_id() || id != stored_id.bytes())
      catalog.damaged("snapshot_id", "it does not follow from the checksums");
  };
  const auto check_layout = [&] {
    if (!prefix.empty() || !catalog.layout_checksum()) return;
    Hasher hasher;
    for (const Range gap : gaps_between(catalog.places(), catalog.directory_offset()))
      hasher.add(catalog.read(gap));
    if (hasher.digest64() != catalog.layout_checksum())
      catalog.damaged("HDF5 metadata", "it fails its checksum");
  };
  return faults_of_all(job.comm, stored.size() + 2, job.threads, [&](u64 task) {
    if (task < stored.size()) return check_block(task);
    task == stored.size() ? check_id() : check_layout();
  });
}

}  // namespace corpuscat
