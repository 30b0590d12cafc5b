#include "lineage/lineage.hpp"

#include <set>

#include "base/text.hpp"
#include "catalog/array_names.hpp"
#include "lineage/absorbed.hpp"
#include "lineage/hazards.hpp"
#include "lineage/inherit.hpp"
#include "lineage/shard_warnings.hpp"
#include "lineage/stored_recipe.hpp"
#include "lineage/unmatched_files.hpp"
#include "scan/exclusions.hpp"

namespace corpuscat {
namespace {

/// The corpora of `files` that are gone, each with the one corpus of train that has its shards.
std::map<std::string, std::string> renamed_corpora(const FileTable& files, const Matches& matches,
                                                   const Inventory& inventory) {
  std::set<std::string_view> names;
  std::vector<const Corpus*> homes(inventory.shards.size());
  for (const Corpus& corpus : std::span(inventory.corpora).first(inventory.corpora_of(0).end)) {
    names.insert(corpus.name);
    for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) homes[s] = &corpus;
  }
  std::map<std::string, std::string> renamed;
  for (u64 c = 0; c < files.corpus_name.size(); ++c) {
    if (names.contains(files.corpus_name[c])) continue;
    std::set<const Corpus*> targets;
    const Range rows = files.corpus_first_file.range(c);
    for (u64 f = rows.begin; f < rows.end; ++f) {
      if (!files.is_retired(f) && matches.successor_of(f) != kNoRow)
        targets.insert(homes[matches.successor_of(f)]);
    }
    if (targets.size() == 1 && *targets.begin() != nullptr)
      renamed.emplace(files.corpus_name[c], (*targets.begin())->name);
  }
  return renamed;
}

/// A corpus that a map does not name takes the weights of those whose shards it now has.
void rename_corpora(const std::map<std::string, std::string>& renamed, Mix& mix) {
  for (std::map<std::string, double>* values : {&mix.weights, &mix.epochs}) {
    const std::map<std::string, double> given = *values;
    for (const auto& [from, to] : renamed) {
      if (!given.contains(from) || given.contains(to)) continue;
      double& value = (*values)[to];
      value = values == &mix.weights ? value + given.at(from) : std::max(value, given.at(from));
      values->erase(from);
    }
  }
}

FormerNames former_names(const FileTable& files, const std::vector<Match>& row_matches,
                         const Inventory& inventory) {
  FormerNames names;
  for (u64 f = 0; f < files.size(); ++f) names.try_emplace(files.full_path(f));
  for (u64 s = 0; s < row_matches.size(); ++s) {
    if (row_matches[s].follows())
      names[files.full_path(row_matches[s].file)].push_back(&inventory.shards[s]);
  }
  return names;
}

/// Sets the inventory's exclusions to those of the recipe and the `inherited` ones.
void exclude(const std::vector<u64>& inherited, const FormerNames& former, Recipe& recipe,
             Inventory& inventory, Journal& journal) {
  const std::vector<u64> listed = listed_documents(recipe, inventory, former, journal);
  std::vector<u64> others;
  std::ranges::set_union(inherited, spelled_documents(recipe, inventory, former, journal),
                         std::back_inserter(others));
  std::ranges::set_union(listed, others, std::back_inserter(inventory.excluded));
  std::vector<u64> unlisted;
  std::ranges::set_difference(others, listed, std::back_inserter(unlisted));
  recipe.excluded_documents = spell_documents(inventory, unlisted);
  if (!inventory.excluded.empty() || !recipe.exclusion_lists.empty())
    journal.note(cat("excluded ", counted(inventory.excluded_documents(), "document")));
}

/// Fits an inventory to one earlier catalog, with no communication. `parent` is null for a new run
/// that only takes over that catalog's recipe.
class InventoryFitter {
 public:
  InventoryFitter(const FileTable& files, const Matches& matches, const Parent* parent,
                  Recipe& recipe, Inventory& inventory)
      : files_(files), matches_(matches), parent_(parent), recipe_(recipe), inventory_(inventory) {}

  void merge_tables() {
    if (parent_ != nullptr) {
      row_matches_ = inherit_shards(*parent_, recipe_, matches_, inventory_);
      return;
    }
    for (u64 s = 0; s < inventory_.shards.size(); ++s) row_matches_.push_back(matches_.match_of(s));
  }

  /// Merges the tables, and carries over the weights and the exclusions. Returns the hazards. A
  /// rebuild needs only `merge_tables`.
  std::vector<Fault> take_over(const Recipe& earlier, Journal& journal) {
    warn_of_shard_changes(files_, earlier, parent_, recipe_, inventory_, matches_, journal);
    std::vector<Fault> hazards = shard_hazards(files_, parent_, recipe_, inventory_, matches_);
    const auto renamed = renamed_corpora(files_, matches_, inventory_);
    rename_corpora(renamed, recipe_.mix);
    for (Phase& phase : recipe_.phases) rename_corpora(renamed, phase.mix);
    merge_tables();
    const bool names_shards =
        !recipe_.exclusion_lists.empty() || !recipe_.excluded_documents.empty();
    exclude(inherited_exclusions(files_, matches_, row_matches_, inventory_),
            names_shards ? former_names(files_, row_matches_, inventory_) : FormerNames(), recipe_,
            inventory_, journal);
    if (parent_ == nullptr) return hazards;
    std::ranges::move(padding_hazards(*parent_, recipe_), std::back_inserter(hazards));
    if (recipe_.keeps_validation)
      std::ranges::move(
          kept_validation_hazards(*parent_, inventory_, matches_, live_rows(), journal),
          std::back_inserter(hazards));
    return hazards;
  }

  std::vector<u64> parent_rows() const {
    std::vector<u64> rows;
    for (u64 s = 0; s < row_matches_.size(); ++s)
      rows.push_back(row_matches_[s].kind == Match::Kind::kSame ? row_matches_[s].file : kNoRow);
    return rows;
  }

 private:
  std::vector<u64> live_rows() const {
    std::vector<u64> rows(files_.size(), kNoRow);
    for (u64 s = 0; s < row_matches_.size(); ++s) {
      if (row_matches_[s].follows() && !inventory_.shards[s].is_retired())
        rows[row_matches_[s].file] = s;
    }
    return rows;
  }

  const FileTable& files_;
  const Matches& matches_;
  const Parent* parent_;
  Recipe& recipe_;
  Inventory& inventory_;
  std::vector<Match> row_matches_;
};

/// A rebuild takes from its catalog what the scan alone cannot give.
void restore(const CatalogFile& rebuilt, const Relocation& relocation, Inventory& inventory) {
  const Array excluded = rebuilt.optional(arrays::kDocumentsExcluded);
  for (u64 i = 0; i < excluded.size(); ++i) inventory.excluded.push_back(excluded[i]);
  for (const auto& [name, paths] :
       {std::pair(arrays::kLocationSkipped, &inventory.skipped),
        std::pair(arrays::kLocationFolderLink, &inventory.folder_links)}) {
    const Strings stored = rebuilt.has(name) ? rebuilt.strings(name) : Strings();
    paths->clear();
    for (u64 i = 0; i < stored.size(); ++i) paths->push_back(relocation(std::string(stored[i])));
  }
}

/// Collective. Matches the shards, and also finds what became of the files that none follows.
Matches match_and_trace(const Job& job, const FileTable& files, const Inventory& inventory) {
  Matches matches = match_shards(job, files, inventory);
  matches.unmatched_files = find_unmatched_files(job, files, inventory, matches);
  matches.absorbed = find_absorbed(job, files, inventory, matches);
  return matches;
}

void inherit_from_reused(const Job& job, const Lineage& lineage, Recipe& recipe,
                         Inventory& inventory) {
  std::optional<FileTable> files;
  fail_together(job.comm, [&] { files.emplace(lineage.reused(), lineage.moved_roots); });
  const Matches matches = match_and_trace(job, *files, inventory);
  fail_together(job.comm, [&] {
    InventoryFitter fitter(*files, matches, nullptr, recipe, inventory);
    refuse_unless_accepted(
        fitter.take_over(stored_recipe(lineage.reused(), lineage.moved_roots), job.journal),
        lineage.accepts_changes, job.journal);
  });
}

Inheritance inherit_from_parent(const Job& job, const Lineage& lineage, Recipe& recipe,
                                Inventory& inventory) {
  const Parent& parent = lineage.parent();
  const Matches matches = match_and_trace(job, parent.files(), inventory);
  Inheritance result;
  fail_together(job.comm, [&] {
    if (job.comm.is_root()) result.changes = shard_changes(parent.files(), inventory, matches);
    InventoryFitter fitter(parent.files(), matches, &parent, recipe, inventory);
    refuse_unless_accepted(fitter.take_over(parent.recipe(), job.journal), lineage.accepts_changes,
                           job.journal);
    result.parent_rows = fitter.parent_rows();
  });
  return result;
}

Inheritance inherit_for_rebuild(const Job& job, const Lineage& lineage, Recipe& recipe,
                                Inventory& inventory) {
  Inheritance result;
  if (lineage.has_parent()) {
    const Parent& parent = lineage.parent();
    const Matches matches = match_shards(job, parent.files(), inventory);
    fail_together(job.comm, [&] {
      InventoryFitter fitter(parent.files(), matches, &parent, recipe, inventory);
      fitter.merge_tables();
      result.parent_rows = fitter.parent_rows();
    });
  }
  fail_together(job.comm, [&] {
    restore(lineage.earlier(), Relocation(lineage.earlier(), lineage.moved_roots), inventory);
  });
  return result;
}

}  // namespace

Inheritance inherit(const Job& job, const Lineage& lineage, Recipe& recipe, Inventory& inventory) {
  switch (lineage.kind()) {
    case Lineage::Kind::kContinuation:
      return inherit_from_parent(job, lineage, recipe, inventory);
    case Lineage::Kind::kRebuild:
      return inherit_for_rebuild(job, lineage, recipe, inventory);
    case Lineage::Kind::kReusedRecipe:
      inherit_from_reused(job, lineage, recipe, inventory);
      break;
    case Lineage::Kind::kNewRun:
      fail_together(job.comm, [&] { exclude({}, {}, recipe, inventory, job.journal); });
      break;
  }
  return {};
}

}  // namespace corpuscat
