#include "support/launch.hpp"

#include <filesystem>
#include <iomanip>
#include <iostream>

#include "base/machine.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "catalog/describe.hpp"
#include "cluster/collectives.hpp"
#include "cluster/mpi.hpp"
#include "support/failure.hpp"

namespace corpuscat {
namespace {

void add_job_flags(Flags& flags) {
  flags.group("Output");
  flags.add("o,output", "OUT.h5",
            "The catalog to write. One that is there is replaced at the very end");
  flags.add("json", nullptr, "Print the result as `info --json` does");
  flags.add("no-sync", nullptr,
            "Do not wait for the disk. A power cut may then lose old and new catalog");
  flags.group("Machine");
  flags.add("threads", "N", "Threads of each rank (default: its share of the cores)");
  flags.add("io-threads", "N", "File system calls that each rank keeps in flight (default: 256)");
  flags.add("memory", "SIZE",
            "RAM of each rank for large arrays, such as 8G or 30% (default: half its share)");
  flags.add("scratch", "DIR", "Where arrays go past that (default: beside the output)");
}

void refuse_to_replace_input(const Flags& flags, const std::string& output) {
  Words inputs = flags.positional();
  for (const char* name : {"data-list", "data-args-path", "per-split-data-args-path"}) {
    std::ranges::copy(flags.all(name), std::back_inserter(inputs));
  }
  for (const std::string& input : inputs) {
    std::error_code error;
    if (std::filesystem::equivalent(input, output, error))
      throw UsageError(cat("the output would replace the input ", input));
  }
}

void sum_up(const Job& job, const Flags& flags, const std::string& output) {
  const u64 spilled = sum(job.comm, job.memory.spilled());
  if (spilled != 0)
    job.journal.note(cat("spilled ", counted(spilled, "byte"), " to scratch files"));
  job.journal.close();
  std::ostringstream times;
  double total = 0;
  for (const Journal::Stage& stage : job.journal.stages()) {
    times << std::fixed << std::setprecision(3) << stage.label << " " << stage.seconds << ", ";
    total += stage.seconds;
  }
  times << "in all " << total;
  job.journal.note("seconds: " + times.str());
  fail_together(job.comm, [&] {
    if (!job.comm.is_root()) return;
    const CatalogFile catalog(output);
    std::cout << (flags.is_on("json") ? json_text(describe(catalog)) : headline(catalog));
  });
}

}  // namespace

int launch(Flags& flags, const Words& words,
           const std::function<void(const Job&, const Output&)>& work) {
  const std::unique_ptr<Communicator> comm = join_job();
  return report_failure(*comm, [&] {
    add_job_flags(flags);
    if (!flags.parse(words, comm->is_root())) return 0;
    const Output output{flags.required("output"), !flags.is_on("no-sync")};
    refuse_to_replace_input(flags, output.path);
    const u64 share = available_memory() / comm->local_size();
    Memory memory(
        flags.value("memory", [&](std::string_view text) { return parse_bytes(text, share); })
            .value_or(share / 2),
        flags.text("scratch", std::string(parent_of(absolute(output.path)))));
    Journal journal(comm->is_root());
    const Job job{*comm, memory, journal,
                  flags.count("threads", {1, 4097}).value_or(default_threads(comm->local_size())),
                  flags.count("io-threads", {1, 4097}).value_or(256)};
    work(job, output);
    sum_up(job, flags, output.path);
    return 0;
  });
}

}  // namespace corpuscat
