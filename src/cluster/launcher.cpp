#include "cluster/launcher.hpp"

#include <charconv>
#include <cstdlib>
#include <string_view>

namespace corpuscat {
namespace {

std::string_view variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

std::optional<u64> number_in(const char* name) {
  const std::string_view text = variable(name);
  u64 number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

}  // namespace

Launcher find_launcher() {
  Launcher launcher;
  if (const std::string_view off = variable("CORPUSCAT_NO_MPI"); !off.empty() && off != "0")
    return launcher;
  // Slurm comes last: inside a Slurm job, mpirun starts its daemons as a step with one task a node,
  // and the ranks inherit that count.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    launcher.tasks = number_in(name);
    launcher.variable = name;
    if (launcher.tasks) break;
  }
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK", "PALS_RANKID"})
    launcher.offers_pmi = launcher.offers_pmi || !variable(name).empty();
  launcher.is_first_task = number_in("SLURM_PROCID").value_or(0) == 0;
  return launcher;
}

}  // namespace corpuscat
