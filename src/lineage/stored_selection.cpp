#include "lineage/stored_selection.hpp"

#include "base/text.hpp"
#include "catalog/array_names.hpp"

namespace corpuscat {
namespace {

/// The split's first corpus is now `first_corpus`, and the others follow it as they did.
std::vector<Group> stored_groups(const SplitTable& split, u64 first_corpus) {
  std::vector<Group> groups;
  const u64 first_before = split.corpora().begin;
  for (u64 s = 0; s < split.corpus.size(); ++s) {
    const bool has_groups = split.group.size() != 0;
    groups.push_back({first_corpus + split.corpus[s] - first_before,
                      has_groups ? std::string(split.group[s]) : "",
                      has_groups && split.is_retired[s] != 0});
  }
  return groups;
}

/// Collective. Reads an array that has a value below `limit` for each document.
template <class T>
DistributedArray<T> read_by_document(const Job& job, const CatalogFile& catalog, const char* name,
                                     const Inventory& inventory, u64 limit) {
  const Range mine = inventory.lengths.mine();
  DistributedArray<T> values(job.comm, job.memory, mine.size());
  fail_together(job.comm, [&] {
    const Array stored = catalog.array(name);
    parallel_for(job.threads, job.threads, [&](u64 thread) {
      const Range part = share(mine.size(), thread, job.threads);
      for (u64 i = part.begin; i < part.end; ++i) {
        const u64 value = stored[mine.begin + i];
        if (value >= limit) catalog.damaged(name, "a value is too large");
        values.local()[i] = static_cast<T>(value);
      }
    });
    stored.page_out(mine);
  });
  return values;
}

}  // namespace

InheritedSelection inherited_selection(const Lineage& lineage, const Recipe& recipe,
                                       const Inventory& inventory) {
  if (!lineage.has_parent()) return {};
  const Parent& parent = lineage.parent();
  InheritedSelection inherited{parent.catalog().has(arrays::kLocationSelection),
                               parent.catalog().has(arrays::kDocumentsStream),
                               {}};
  for (u64 m = 0; m < recipe.mixtures.size(); ++m) {
    const SplitTable* kept = parent.kept_split(recipe, m);
    inherited.groups.push_back(kept == nullptr
                                   ? std::vector<Group>()
                                   : stored_groups(*kept, inventory.corpora_of(m).begin));
  }
  return inherited;
}

void restore_selection(const Job& job, const CatalogFile& rebuilt, const Recipe& recipe,
                       Inventory& inventory) {
  if (recipe.splits_by_attribute())
    inventory.splits = read_by_document<u8>(job, rebuilt, arrays::kDocumentsSplit, inventory, 3);
  if (!rebuilt.has(arrays::kLocationSelection)) return;
  Selection selection;
  if (rebuilt.has(arrays::kDocumentsCopies))
    selection.copies =
        read_by_document<u8>(job, rebuilt, arrays::kDocumentsCopies, inventory, kMostCopies + 1);
  count_copies(job, selection);
  u64 streams = 0;
  fail_together(job.comm, [&] {
    selection.summary = rebuilt.array(arrays::kLocationSelection).bytes();
    if (!rebuilt.has(arrays::kDocumentsStream)) return;
    selection.groups.resize(recipe.mixtures.size());
    for (const SplitRequest& request : requested_splits(recipe, inventory)) {
      std::vector<Group>& groups =
          selection.groups[inventory.corpora[request.corpora.begin].mixture];
      groups = stored_groups(split_table(rebuilt, request.name), request.corpora.begin);
      streams = most(streams, groups.size());
    }
  });
  if (streams != 0)
    selection.streams =
        read_by_document<u16>(job, rebuilt, arrays::kDocumentsStream, inventory, streams);
  inventory.selection = std::move(selection);
}

void keep_parent_splits(const Job& job, const Parent& parent, std::span<const u64> followed_rows,
                        const Recipe& recipe, Inventory& inventory) {
  const FileTable& files = parent.files();
  const Range mine = inventory.splits.mine();
  u64 differing = 0;
  fail_together(job.comm, [&] {
    for (u64 s = 0; s < inventory.corpora[inventory.corpora_of(0).end - 1].shards.end; ++s) {
      const u64 row = followed_rows[s];
      if (row == kNoRow || !parent.is_in_train(row)) continue;
      const Shard& shard = inventory.shards[s];
      const u64 known = least(files.documents_in(row), shard.facts().documents);
      const Range own = mine.clip({shard.first_document, shard.first_document + known});
      for (u64 d = own.begin; d < own.end; ++d) {
        const u64 stored =
            files.document_split[files.first_document[row] + d - shard.first_document];
        u8& split = inventory.splits.local()[d - mine.begin];
        differing += split != stored && !shard.is_retired() ? 1 : 0;
        split = static_cast<u8>(stored);
      }
    }
  });
  differing = sum(job.comm, differing);
  if (differing == 0) return;
  job.journal.warn(
      "attributes that changed",
      cat("the attribute '", *recipe.split_by, "' would now put ", counted(differing, "document"),
          " in another split. They stay where they were, so one value may be in two splits"));
}

}  // namespace corpuscat
