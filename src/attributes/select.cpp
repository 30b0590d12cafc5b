#include "attributes/select.hpp"

#include "attributes/checks.hpp"
#include "attributes/quantiles.hpp"
#include "attributes/shard_selector.hpp"
#include "attributes/shared_shards.hpp"

namespace corpuscat {
namespace {

/// About this many documents are drawn for the report.
constexpr u64 kDrawnDocuments = 20'000;

struct SelectionTask {
  u64 corpus = 0;
  u64 shard = 0;
  Range documents;
};

/// Each task reads its tables from their start, so a shard is cut only to keep the threads busy.
std::vector<SelectionTask> selection_tasks(const Job& job, const Inventory& inventory) {
  const Range mine = inventory.lengths.mine();
  const u64 longest = most(u64{1} << 18, ceil_div(mine.size(), 2 * job.threads));
  std::vector<SelectionTask> tasks;
  for (u64 c = 0; c < inventory.corpora.size(); ++c) {
    for (u64 s = inventory.corpora[c].shards.begin; s < inventory.corpora[c].shards.end; ++s) {
      const u64 first = inventory.shards[s].first_document;
      const Range own = mine.clip({first, first + inventory.shards[s].facts().documents});
      const u64 parts = ceil_div(own.size(), longest);
      for (u64 i = 0; i < parts; ++i) {
        const Range part = share(own.size(), i, parts);
        tasks.push_back({c, s, {own.begin + part.begin, own.begin + part.end}});
      }
    }
  }
  return tasks;
}

/// The documents of a retired shard have no copy and no group.
void leave_out_retired(const SelectionPass& pass, Range documents) {
  const u64 at = documents.begin - pass.inventory.lengths.mine().begin;
  if (pass.copies != nullptr) std::fill_n(pass.copies + at, documents.size(), 0);
  if (pass.groups == nullptr) return;
  std::fill_n(&pass.groups->paths.local()[at], documents.size(), kNoPath);
  if (pass.groups->keys.size() != 0) std::fill_n(&pass.groups->keys[at], documents.size(), kNoKey);
}

/// Collective. Runs this rank's tasks, and returns what all ranks have found in each corpus.
std::vector<CorpusFindings> run_selection(const Job& job, const SelectionPass& pass,
                                          std::span<const CorpusRules> rules) {
  const std::vector<SelectionTask> tasks = selection_tasks(job, pass.inventory);
  job.journal.progress.begin("select", "files", job.comm.size());
  job.journal.progress.expect(tasks.size());
  std::map<u64, CorpusFindings> own;
  std::mutex mutex;
  fail_together(job.comm, [&] {
    const Threads threads{job.threads, std::clamp(job.io_threads, job.threads, 8 * job.threads)};
    parallel_for(tasks.size(), threads, [&](u64 t) {
      const auto [corpus, shard, documents] = tasks[t];
      job.journal.progress.advance(1);
      if (pass.inventory.shards[shard].is_retired()) return leave_out_retired(pass, documents);
      CorpusFindings found = select_in_shard(pass, rules[corpus], corpus, shard, documents);
      const std::lock_guard lock(mutex);
      own.try_emplace(corpus, corpus, rules[corpus]).first->second.add(std::move(found));
    });
  });
  std::vector<CorpusFindings> mine;
  for (auto& entry : own) mine.push_back(std::move(entry.second));
  std::vector<CorpusFindings> all;
  for (u64 c = 0; c < rules.size(); ++c) all.emplace_back(c, rules[c]);
  for (CorpusFindings& found : all_gather(job.comm, std::move(mine))) {
    CorpusFindings& total = all[found.corpus];
    total.add(std::move(found));
  }
  return all;
}

}  // namespace

void select_documents(const Job& job, const Device& device, const Recipe& recipe,
                      InheritedSelection inherited, Inventory& inventory) {
  const bool is_selected = recipe.selects() || inherited.is_selected;
  if (!is_selected && !recipe.splits_by_attribute() &&
      std::ranges::all_of(recipe.all_selection_rules(), &SelectionRules::empty))
    return;
  const std::vector<CorpusRules> rules = rules_of_corpora(recipe, inventory);
  const AttributeSources sources(job, inventory, rules);
  if (!is_selected && !recipe.splits_by_attribute()) return;

  const auto any_rules = [&](const auto& test) { return std::ranges::any_of(rules, test); };
  const u64 own = inventory.lengths.mine().size();
  SelectionPass pass{device.host().kernels(), inventory, sources, split_rule(recipe),
                     most(1, inventory.documents / kDrawnDocuments)};
  Selection selection;
  if (any_rules([](const CorpusRules& one) { return !one.where.empty() || !one.repeat.empty(); }))
    pass.copies = selection.copies.emplace(job.comm, job.memory, own).local().data();
  if (recipe.splits_by_attribute()) {
    inventory.splits = {job.comm, job.memory, own};
    std::ranges::fill(inventory.splits.local(), 0);
    pass.splits = inventory.splits.local().data();
  }
  GroupedDocuments groups;
  if (inherited.is_grouped ||
      any_rules([](const CorpusRules& one) { return !one.group_by.empty(); })) {
    pass.groups = &groups;
    groups.paths = {job.comm, job.memory, own};
    fail_together(job.comm, [&] {
      if (any_rules(&CorpusRules::quantile_level)) groups.keys = {job.memory, own};
    });
  }

  const std::vector<CorpusFindings> findings = run_selection(job, pass, rules);
  fail_together(job.comm, [&] {
    if (job.comm.is_root()) check_attributes(recipe, inventory, rules, sources, findings);
  });
  warn_of_missing_values(inventory, rules, findings, job.journal);
  warn_of_idle_rules(inventory, rules, findings, job.journal);
  job.journal.lap("attributes");
  if (!is_selected) return;
  count_copies(job, selection);
  std::vector<QuantileRange> quantiles;
  if (pass.groups != nullptr) {
    inherited.groups.resize(recipe.mixtures.size());
    quantiles = settle_streams(job, pass.kernels, inventory, rules, groups,
                               std::move(inherited.groups), selection);
  }
  selection.summary = summarize_selection(inventory, rules, findings, quantiles, pass.stride);
  inventory.selection = std::move(selection);
  if (pass.copies != nullptr) warn_of_shared_documents(job, inventory);
  job.journal.lap("select");
}

void count_copies(const Job& job, Selection& selection) {
  if (!selection.copies) return;
  const std::span<const u8> copies = selection.copies->local();
  u8 highest = 1;
  for (const u8 count : copies) highest = std::max(highest, count);
  selection.most_copies = std::ranges::max(all_gather_one(job.comm, u64{highest}));
  DistributedBitmap& left_out = selection.left_out;
  fail_together(job.comm, [&] { left_out = {job.comm, job.memory, selection.copies->size()}; });
  left_out.insert(left_out.mine());
  left_out.keep_if(job.threads, [copies, first = left_out.mine().begin](u64 document) {
    return copies[document - first] == 0;
  });
}

}  // namespace corpuscat
