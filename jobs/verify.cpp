#include "inspect/verify.hpp"

#include <iostream>

#include "base/text.hpp"
#include "catalog/describe.hpp"
#include "cluster/collectives.hpp"
#include "commands.hpp"
#include "support/launch.hpp"

namespace corpuscat {

int run_verify(const Words& words) {
  Flags flags("verify", "OUT.h5 [OPTION...]",
              "Check a catalog's checksums, and each shard's presence, size, fingerprint and "
              "content\nsample: "
              "alone, or under mpirun or srun. It lists all that differ.");
  flags.add("deep", nullptr,
            "Also read every shard whole, for the hash that `build --hash` recorded");
  flags.add_repeatable("root", "DIR",
                       "Where the shards are now. Give it once for each of the catalog's roots");
  flags.add("no-shards", nullptr, "Check the catalog alone");
  flags.add("json", nullptr, "Print JSON");
  return launch(flags, words, [&](const Job& job) {
    const std::string& path = flags.only_positional("catalog");
    if (flags.is_on("deep") && flags.is_on("no-shards"))
      throw UsageError("--deep checks shards, and --no-shards none");
    std::optional<CatalogFile> catalog;
    fail_together(job.comm, [&] { catalog.emplace(path); });
    std::vector<Fault> faults = verify_catalog(job, *catalog);
    const bool checks_shards = faults.empty() && !flags.is_on("no-shards");
    if (checks_shards)
      faults = verify_shards(job, *catalog, flags.all("root"), flags.is_on("deep"));
    job.journal.close();
    std::ranges::sort(faults);
    if (job.comm.is_root() && flags.is_on("json")) {
      nlohmann::ordered_json facts = {{"ok", faults.empty()},
                                      {"snapshot_id", catalog->snapshot_id()},
                                      {"faults", nlohmann::ordered_json::array()}};
      for (const Fault& fault : faults)
        facts["faults"].push_back(
            {{"path", fault.path}, {"place", fault.place}, {"cause", fault.cause}});
      std::cout << json_text(facts) << std::flush;
    } else if (job.comm.is_root() && faults.empty()) {
      std::cout << printable(path) << ": the catalog is whole"
                << (checks_shards
                        ? cat(", and its ", counted(catalog->manifest().at("files"), "shard"),
                              " match", flags.is_on("deep") ? " in every byte" : "")
                        : "")
                << "\n";
    }
    fail_together(job.comm, [&] { throw_if_any(std::move(faults)); });
  });
}

}  // namespace corpuscat
