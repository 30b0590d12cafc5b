#include "tokenize/tokenize.hpp"

#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "tokenize/check.hpp"
#include "tokenize/earlier_work.hpp"
#include "tokenize/inputs.hpp"
#include "tokenize/new_tasks.hpp"
#include "tokenize/run_tasks.hpp"
#include "tokenize/tree.hpp"

namespace corpuscat {
namespace {

void announce(const Job& job, const std::vector<TokenizeTask>& tasks) {
  u64 open = 0;
  u64 written = 0;
  for (const TokenizeTask& task : tasks) {
    open += task.is_complete() ? 0 : 1;
    for (const WrittenShard& shard : task.shards) written += shard.counts.tokens == 0 ? 0 : 1;
  }
  if (written != 0)
    job.journal.note(cat("keeping ", counted(written, "shard"), " of earlier runs"));
  if (open == 0) return job.journal.note("the tree has every input already");
  job.journal.note(cat("tokenising ", counted(open, "task"), " on ",
                       counted(job.comm.size(), "rank"), " of ", counted(job.threads, "thread")));
  if (open < job.comm.size()) {
    job.journal.note(
        "some ranks get no task. A smaller --shard-size gives more tasks, but a compressed file "
        "is always one");
  }
}

/// `written_before` has the number of shards that each task had at the start.
TokenizeSummary sum_up_tasks(const std::vector<TokenizeTask>& tasks,
                             const std::vector<u64>& written_before) {
  TokenizeSummary summary;
  for (u64 t = 0; t < tasks.size(); ++t) {
    const TokenizeTask& task = tasks[t];
    if (task.slices[0].part.range.begin == 0) summary.inputs += task.slices.size();
    for (u64 s = 0; s < task.shards.size(); ++s) {
      const TokenizeCounts& counts = task.shards[s].counts;
      const u64 files = counts.tokens == 0 ? 0 : 1;
      summary.tree += counts;
      summary.shards += files;
      if (s < written_before[t]) continue;
      summary.this_run += counts;
      summary.new_shards += files;
    }
  }
  return summary;
}

/// Refuses a result that can only come from a wrong flag, while a new run can still replace it.
void refuse_empty_results(const TokenizeSettings& settings, const std::vector<TokenizeTask>& tasks,
                          const TokenizeCounts& tree) {
  if (tree.tokens == 0) {
    throw DataError(settings.output, "",
                    tree.skipped == 0
                        ? "the inputs hold no document"
                        : cat("all records are bad; see ", kSkippedListName, " there"));
  }
  TokenizeCounts alike;
  const std::string reading = reading_of(settings);
  for (const TokenizeTask& task : tasks) {
    if (task.reading == reading) alike += task.counts();
  }
  const std::vector<std::string>& columns = settings.records.kept_columns;
  for (u64 c = 0; c < columns.size() && alike.documents != 0; ++c) {
    if ((alike.kept_columns >> c & 1) == 0)
      throw DataError("--keep-columns", "", cat("no document has the column '", columns[c], "'"));
  }
}

void warn_of_results(const TokenizeSettings& settings, const TokenizeCounts& tree,
                     Journal& journal) {
  if (tree.skipped != 0) {
    journal.warn("skipped records",
                 cat("the tree lacks ", counted(tree.skipped - tree.damaged, "bad record"),
                     tree.damaged == 0 ? ""
                                       : cat(", and an unknown number of records of ",
                                             counted(tree.damaged, "damaged file")),
                     "; see ", join(settings.output, kSkippedListName)));
  }
  if (tree.converted != 0 && settings.tokenizer != nullptr) {
    journal.warn("ids beside a tokenizer",
                 cat(counted(tree.converted, "document"),
                     " already held ids, which were copied. The tree records the tokenizer for "
                     "them too, but nothing proves that it made them"));
  }
  if (tree.without_eod != 0) {
    journal.warn("ids without an end",
                 cat(with_commas(tree.without_eod), " of ", counted(tree.converted, "document"),
                     " that held ids do not end in the id ", settings.recorded.eod_id.value_or(0),
                     ". Ids are copied as they are, and only text gets that id added"));
  }
}

}  // namespace

TokenizeSummary tokenize(const Job& job, const TokenizeSettings& settings,
                         const Inventory& inventory, u64 check,
                         const std::function<void()>& review) {
  TokenTree tree(job, settings);
  std::vector<TokenizeTask> logged = tree.load_tasks();
  std::vector<InputFile> inputs;
  fail_together(job.comm, [&] {
    tree.mirror(base_of_tree(inventory, tree.state().base, logged));
    inputs = inputs_below(inventory, tree.state().base);
  });
  EarlierWork earlier = review_earlier_work(job, settings, tree.state(), inputs, std::move(logged));
  std::vector<TokenizeTask> tasks =
      new_tasks(job, settings, tree.state().finished_runs, inputs, earlier.kept);
  std::ranges::move(earlier.kept, std::back_inserter(tasks));
  sort_tasks(tasks);
  review();
  announce(job, tasks);
  tree.begin(tasks, earlier.discarded);
  job.journal.lap("plan");

  std::vector<u64> written_before;
  for (const TokenizeTask& task : tasks) written_before.push_back(task.shards.size());
  const StepSeconds seconds = run_tasks(job, settings, tree.log(), inputs, tasks);
  number_parts(tasks);
  TokenizeSummary summary = sum_up_tasks(tasks, written_before);
  summary.seconds = seconds;
  job.journal.lap("tokenize");

  tree.list_skipped(tasks);
  fail_together(job.comm, [&] { refuse_empty_results(settings, tasks, summary.tree); });
  if (check != 0) {
    summary.checked = check_documents(job, settings, inputs, tasks, check);
    if (summary.checked == 0)
      job.journal.warn("empty checks",
                       "--check compared no document: none that it drew has a given input and at "
                       "most 1 MiB of text");
    job.journal.lap("check");
  }
  warn_of_results(settings, summary.tree, job.journal);
  review();
  job.journal.progress.begin("publish");
  tree.finish(tasks);
  job.journal.lap("publish");
  return summary;
}

}  // namespace corpuscat
