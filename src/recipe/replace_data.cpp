#include "recipe/replace_data.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace corpuscat {
namespace {

bool feeds_train(const Mixture& mixture) {
  return mixture.split.empty() || mixture.split == "train";
}

bool replaces(const Mixture& given, const Mixture& old) {
  return old.split == given.split || (feeds_train(old) && feeds_train(given));
}

std::optional<double> weight_of(const CorpusRecipe& corpus) {
  std::optional<double> weight = corpus.weight;
  for (const Source& source : corpus.sources) {
    if (source.weight) weight = weight.value_or(0) + *source.weight;
  }
  return weight;
}

bool has_own_settings(const CorpusRecipe& corpus) {
  return !corpus.globs.include.empty() || !corpus.globs.exclude.empty() || corpus.max_epochs ||
         corpus.layout.token_column || corpus.layout.text_column || corpus.layout.token_type ||
         !corpus.selection.empty();
}

void keep_settings(Recipe& recipe, const Mixture& old, const Mixture& given, Journal& journal) {
  for (const CorpusRecipe& corpus : old.corpora) {
    if (has_own_settings(corpus))
      throw DataError(
          corpus.origin.path, "",
          cat("its corpus '", corpus.name,
              "' has globs, a column, a type, a cap or a selection of its own, which data from "
              "flags would drop; give --root if the data has moved, or else a recipe file"));
  }
  if (!feeds_train(old)) return;
  if (std::ranges::any_of(given.corpora,
                          [](const auto& one) { return weight_of(one).has_value(); })) {
    if (!recipe.mix.empty())
      journal.note("the weights in the data's flags replace the stored ones");
    recipe.mix = {};
    return;
  }
  if (!recipe.mix.empty()) return;
  for (const CorpusRecipe& corpus : old.corpora) {
    if (const auto weight = weight_of(corpus)) recipe.mix.weights[corpus.name] = *weight;
    recipe.mix.origin = {corpus.origin.path, ""};
  }
}

}  // namespace

void replace_data(Recipe& recipe, std::vector<Mixture> given) {
  for (const Mixture& mixture : given)
    std::erase_if(recipe.mixtures, [&](const Mixture& old) { return replaces(mixture, old); });
  std::ranges::move(given, std::back_inserter(recipe.mixtures));
}

void replace_stored_data(Recipe& recipe, std::vector<Mixture> given, Journal& journal) {
  for (const Mixture& mixture : given) {
    for (const Mixture& old : recipe.mixtures) {
      if (replaces(mixture, old)) keep_settings(recipe, old, mixture, journal);
    }
  }
  replace_data(recipe, std::move(given));
}

}  // namespace corpuscat
