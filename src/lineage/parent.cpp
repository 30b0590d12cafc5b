#include "lineage/parent.hpp"

#include "base/text.hpp"
#include "lineage/stored_recipe.hpp"
#include "plan/schedule.hpp"

namespace corpuscat {

Parent::Parent(const CatalogFile& catalog, u64 at_sample,
               const std::vector<std::string>& moved_roots, bool is_rebuilt)
    : catalog_(catalog),
      files_(catalog, moved_roots),
      recipe_(stored_recipe(catalog, moved_roots)),
      splits_(split_tables(catalog)),
      at_sample_(at_sample),
      is_rebuilt_(is_rebuilt) {
  if (splits_.empty() || train().name != "train")
    throw DataError(catalog.path(), "", "it has no train split");
  if (at_sample > train().corpus_index.size())
    throw DataError(catalog.path(), "",
                    cat("it has ", counted(train().corpus_index.size(), "training sample"),
                        ", so no run is at sample ", with_commas(at_sample)));
  while (kept_ < train().segments.size() && train().segments[kept_].samples.begin < at_sample)
    ++kept_;
  train_files_ = files_.corpus_first_file[train().corpora().end];
}

const SplitTable* Parent::split(const std::string& name) const {
  const auto found = std::ranges::find(splits_, name, &SplitTable::name);
  return found == splits_.end() ? nullptr : &*found;
}

u64 Parent::tokens_in(Range samples) const {
  return corpuscat::tokens_in(train().segments, samples);
}

bool Parent::splits_by_range() const {
  return catalog_.manifest().at("order") == "megatron" ||
         catalog_.manifest().value("split_by", "") == "range";
}

u64 Parent::split_key(u64 file) const {
  if (files_.split_key.size() != 0) return files_.split_key[file];
  return default_split_key(files_.fingerprint[file], files_.documents_in(file), splits_by_range());
}

const SplitTable* Parent::kept_split(const Recipe& recipe, u64 mixture) const {
  if (mixture == 0) return &train();
  return recipe.keeps_validation ? split(recipe.mixtures[mixture].split) : nullptr;
}

}  // namespace corpuscat
