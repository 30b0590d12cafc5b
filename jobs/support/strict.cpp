#include "support/strict.hpp"

#include "cluster/collectives.hpp"
#include "pipeline/warnings.hpp"

namespace corpuscat {

void add_strict_flag(Flags& flags) {
  flags.add("strict", nullptr, "Make any warning an error, before anything is written");
}

void check_strictly(const Job& job, const Flags& flags, const Words& more) {
  if (!flags.is_on("strict")) return;
  fail_together(job.comm, [&] {
    if (!job.comm.is_root()) return;
    std::vector<Fault> faults;
    for (const Words& warnings : {flags.warnings(), job.journal.warnings(), first_warnings(more)}) {
      for (const std::string& warning : warnings) {
        if (warning != kNoValidation) faults.push_back({"--strict", "", warning});
      }
    }
    throw_if_any(std::move(faults));
  });
}

}  // namespace corpuscat
