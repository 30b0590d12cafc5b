#include "pipeline/continuation.hpp"

#include "base/text.hpp"
#include "plan/megatron.hpp"
#include "recipe/yaml.hpp"

namespace corpuscat {

Recipe stored_recipe(const CatalogFile& catalog) {
  return parse_recipe(std::string(catalog.array("location/recipe").bytes()), catalog.path());
}

void fit_to_parent(Recipe& recipe, const Parent& parent) {
  const auto refuse = [&](const std::string& cause) {
    throw DataError(parent.catalog().path(), "", "cannot be continued: " + cause);
  };
  const Recipe old = stored_recipe(parent.catalog());
  if (!recipe.split && recipe.mixtures[0].split.empty()) {
    recipe.split = old.split;
    recipe.split_text = old.split_text;
  }
  if (!recipe.has_split(0)) refuse("the recipe has no training data");
  if (split_bounds(recipe) != split_bounds(old))
    refuse(cat("its split is ", old.split ? old.split_text : "100,0,0",
               ", and another would move documents between train and valid"));
  if (recipe.packs() != old.packs()) refuse("a run is either packed throughout, or not at all");

  const auto agree = [&](const char* key, auto& ours, const auto& theirs) {
    if (ours && theirs && ours != theirs)
      refuse(cat("its tokenizer has the ", key, " '", *theirs, "', not '", *ours, "'"));
    if (!ours) ours = theirs;
  };
  agree("name", recipe.tokenizer.name, old.tokenizer.name);
  agree("vocab_size", recipe.tokenizer.vocab_size, old.tokenizer.vocab_size);
  agree("eod_id", recipe.tokenizer.eod_id, old.tokenizer.eod_id);
  agree("pad_id", recipe.tokenizer.pad_id, old.tokenizer.pad_id);
  agree("bos_id", recipe.tokenizer.bos_id, old.tokenizer.bos_id);
  if (recipe.packing == Packing::kBestFit && parent.catalog().extra_tokens() == 0)
    refuse("best-fit needs the extra token, which it lacks");

  // What follows the cut is in native order, and its samples have the parent's size.
  recipe.skip_small = recipe.skip_small || recipe.order == Order::kMegatron;
  recipe.order = Order::kNative;
  recipe.surplus.reset();
  recipe.extra_token = true;
  recipe.keep_partial_valid = false;
  if (!recipe.seq_len && recipe.phases.empty() && recipe.packs())
    recipe.seq_len = parent.train().segments[parent.kept() - 1].seq_len;
  if (!recipe.tokens || !recipe.seq_len || !recipe.packs()) return;
  const u64 served = parent.tokens_before_cut();
  if (*recipe.tokens < served)
    throw UsageError(cat("the budget is that of the whole run, which has had ",
                         counted(served, "token"), " at --at-sample"));
  recipe.samples[0] =
      parent.at_sample() + ceil_div(*std::exchange(recipe.tokens, {}) - served, *recipe.seq_len);
}

}  // namespace corpuscat
