#include "lineage/stored_recipe.hpp"

#include "base/paths.hpp"
#include "catalog/array_names.hpp"
#include "recipe/yaml.hpp"

namespace corpuscat {

Recipe stored_recipe(const CatalogFile& catalog, const std::vector<std::string>& moved_roots) {
  Recipe recipe =
      parse_recipe(std::string(catalog.array(arrays::kLocationRecipe).bytes()), catalog.path());
  if (!moved_roots.empty()) Relocation(catalog, moved_roots).apply(recipe);
  return recipe;
}

u64 Relocation::deepest_root(const std::string& path) const {
  u64 best = from_.size();
  for (u64 r = 0; r < from_.size(); ++r) {
    if (is_within(path, from_[r]) && (best == from_.size() || from_[r].size() > from_[best].size()))
      best = r;
  }
  return best;
}

std::string Relocation::moved(const std::string& path, u64 root) const {
  return root == from_.size() ? path : join(to_[root], below(path, from_[root]));
}

void Relocation::apply(Recipe& recipe) const {
  const auto move = [&](Source& source, u64 root) {
    source.spelling = source.path = moved(source.path, root);
  };
  // The roots of trees come first. Named corpora have roots of their own, even inside a tree.
  u64 trees = 0;
  for (Mixture& mixture : recipe.mixtures) {
    for (Source& tree : mixture.trees) {
      const u64 root = deepest_root(tree.path);
      trees = most(trees, least(root + 1, from_.size()));
      move(tree, root);
    }
  }
  for (Mixture& mixture : recipe.mixtures) {
    for (CorpusRecipe& corpus : mixture.corpora) {
      for (Source& source : corpus.sources) {
        u64 root = trees;
        while (root < from_.size() && !is_within(source.path, from_[root])) ++root;
        move(source, root);
      }
      for (std::string& path : corpus.selection.attributes) path = (*this)(path);
    }
  }
  for (std::string& path : recipe.selection.attributes) path = (*this)(path);
  for (std::string& list : recipe.exclusion_lists) list = (*this)(list);
  for (ExcludedDocuments& excluded : recipe.excluded_documents)
    excluded.shard = (*this)(excluded.shard);
}

}  // namespace corpuscat
