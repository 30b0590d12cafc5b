#pragma once

#include <optional>
#include <string>

#include "base/types.hpp"

namespace corpuscat {

/// What mpirun, srun or the like has told this process through its environment.
struct Launcher {
  std::optional<u64> tasks;  ///< how many it started, if it says so
  std::string variable;      ///< the one that says so
  bool offers_pmi = false;   ///< whether it offers MPI a way to find the other tasks
  bool is_first_task = true;

  bool needs_mpi() const { return tasks ? *tasks > 1 : offers_pmi; }
};

/// With CORPUSCAT_NO_MPI=1 it finds none.
Launcher find_launcher();

}  // namespace corpuscat
