#pragma once

#include "catalog/tables.hpp"
#include "recipe/recipe.hpp"

namespace corpuscat {

/// The recipe that a catalog holds, not yet resolved. Its paths lead to `moved_roots`, which is as
/// for `roots_of`.
Recipe stored_recipe(const CatalogFile& catalog, const std::vector<std::string>& moved_roots = {});

/// Turns paths below a catalog's roots into paths below the folders that those have moved to.
class Relocation {
 public:
  Relocation(const CatalogFile& catalog, const std::vector<std::string>& moved_roots)
      : from_(roots_of(catalog, {})), to_(roots_of(catalog, moved_roots)) {}

  bool moves_any() const { return from_ != to_; }
  /// The deepest root that holds `path` decides. A path that lies in no root stays as it is.
  std::string operator()(const std::string& path) const { return moved(path, deepest_root(path)); }
  void apply(Recipe& recipe) const;

 private:
  /// Returns the number of roots if none holds `path`.
  u64 deepest_root(const std::string& path) const;
  std::string moved(const std::string& path, u64 root) const;

  std::vector<std::string> from_;
  std::vector<std::string> to_;
};

}  // namespace corpuscat
