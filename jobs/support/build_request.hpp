#pragma once

#include "pipeline/build.hpp"
#include "support/flags.hpp"

namespace corpuscat {

/// What `build` or `plan` is asked for: the recipe, and the catalogs that it draws on.
class BuildRequest {
 public:
  static void add_flags(Flags& flags);

  /// Collective.
  BuildRequest(const Job& job, const Flags& flags);

  Recipe recipe;
  std::optional<std::string> device;  ///< none if it rebuilds a scan
  Lineage lineage;

 private:
  void rebuild(const Job& job, const Flags& flags);

  std::optional<CatalogFile> earlier_;  ///< of --from or --continue
  std::optional<CatalogFile> reused_;
  std::optional<Parent> parent_;
};

}  // namespace corpuscat
