#include "pipeline/per_corpus_orderer.hpp"

#include "index/keys.hpp"

namespace corpuscat {
namespace {

using CorpusRuns = std::vector<std::optional<CorpusRun>>;

/// The streams of a segment, each held in memory by the rank that ordered it.
class PerCorpusOrder final : public StreamsOrder {
 public:
  /// `runs` are those of the corpora from `first_owned` on. `counts` has all corpora.
  PerCorpusOrder(const Job& job, CorpusRuns runs, u64 first_owned,
                 const std::vector<StreamCounts>& counts)
      : job_(job), runs_(std::move(runs)) {
    StreamOffsets next;
    for (u64 c = 0; c < first_owned + runs_.size(); ++c) {
      if (c >= first_owned) offsets_.push_back(next);
      next.advance(counts[c]);
    }
  }

  void write(const SegmentSinks& sinks) const override {
    parallel_for(runs_.size(), job_.threads, [&](u64 i) { runs_[i]->write(offsets_[i], sinks); });
    job_.journal.lap("pack");
  }

 private:
  const Job& job_;
  CorpusRuns runs_;
  std::vector<StreamOffsets> offsets_;
};

}  // namespace

/// A corpus goes to the rank whose even share of the documents holds its middle one. Returns how
/// many documents this rank's corpora have.
u64 PerCorpusOrderer::choose_corpora() {
  const Communicator& comm = job_.comm;
  const Range all = all_documents();
  u64 size = 0;
  for (u64 c = 0; c < request_.corpora.size(); ++c) {
    const Range documents = corpus(c).documents;
    const u64 owner =
        (documents.begin + documents.size() / 2 - all.begin) / (all.size() / comm.size() + 1);
    if (owner < comm.rank()) owned_ = {c + 1, c + 1};
    if (owner != comm.rank()) continue;
    owned_.end = c + 1;
    size += documents.size();
  }
  return size;
}

/// Collective. Moves a value for each document to the rank that has its corpus.
template <class T>
DistributedArray<T> PerCorpusOrderer::gather(const DistributedArray<T>& values,
                                             u64 documents_here) const {
  DistributedArray<T> gathered(job_.comm, job_.memory, documents_here);
  const Range held = values.mine().clip(all_documents());
  std::vector<typename DistributedArray<T>::Run> runs;
  if (!held.empty())
    runs.push_back({held.begin - all_documents().begin,
                    values.local().subspan(held.begin - values.mine().begin, held.size())});
  gathered.put(job_.comm, job_.threads, runs);
  return gathered;
}

/// Collective. `task` takes a corpus's number among this rank's, and its number in the split.
void PerCorpusOrderer::each_owned(const std::function<void(u64, u64)>& task) const {
  fail_together(job_.comm, [&] {
    parallel_for(owned_.size(), job_.threads, [&](u64 i) { task(i, owned_.begin + i); });
  });
}

PerCorpusOrderer::PerCorpusOrderer(const Job& job, const Recipe& recipe, const Inventory& inventory,
                                   const SplitRequest& request, const SplitDocuments& documents)
    : job_(job), recipe_(recipe), inventory_(inventory), request_(request) {
  const u64 documents_here = choose_corpora();
  lengths_ = gather(inventory.lengths, documents_here);
  const auto splits = recipe.splits_by_content.value_or(false)
                          ? gather(inventory.splits, documents_here)
                          : DistributedArray<u8>();
  pools_.resize(owned_.size());
  for (u64 i = 0; i < owned_.size(); ++i) progress_.emplace_back(job.memory);
  each_owned([&](u64 i, u64 c) {
    const u64 first = corpus(c).documents.begin - corpus(owned_.begin).documents.begin;
    const u64 count = corpus(c).documents.size();
    pools_[i].emplace(documents.pool(
        c, lengths_.local().subspan(first, count),
        splits.local().empty() ? splits.local() : splits.local().subspan(first, count)));
  });
}

void PerCorpusOrderer::resume(const UnreadAtCut& unread) {
  each_owned([&](u64 i, u64 c) { progress_[i] = unread.progress(c, *pools_[i], job_.memory); });
  job_.journal.lap("carry");
}

EpochSamples PerCorpusOrderer::begin(u64 number, const SampleLayout& layout, bool may_abandon) {
  runs_ = CorpusRuns(owned_.size());
  EpochSamples mine{std::vector<u64>(runs_.size()), std::vector<double>(runs_.size())};
  each_owned([&](u64 i, u64 c) {
    // A corpus gets the share of the threads that it has of this rank's documents.
    const u64 threads = most(
        1, ceil_div(job_.threads * corpus(c).documents.size(), most(1, lengths_.mine().size())));
    const RunRules rules{layout,
                         stream_key(recipe_.seed, request_.name, corpus(c).name),
                         number,
                         {recipe_.shuffle_block, recipe_.shuffle_window}};
    EpochProgress progress(job_.memory);
    if (may_abandon) {
      progress = progress_[i];
    } else {
      std::swap(progress, progress_[i]);
    }
    CorpusRun& run = runs_[i].emplace(job_.memory, threads, *pools_[i], std::move(progress), rules);
    mine.rest[i] = run.rest_of_epoch();
    mine.per_epoch[i] = run.per_epoch();
  });
  EpochSamples all{all_gather(job_.comm, std::move(mine.rest)),
                   all_gather(job_.comm, std::move(mine.per_epoch))};
  job_.journal.lap("pack");
  return all;
}

OrderedStreams PerCorpusOrderer::order(const std::vector<u64>& drawn, bool is_last) {
  std::vector<StreamCounts> mine(runs_.size());
  each_owned([&](u64 i, u64 c) {
    CorpusRun& run = *runs_[i];
    run.order(drawn[c]);
    mine[i] = run.counts();
    if (!is_last) progress_[i] = run.progress(job_.memory);
  });
  OrderedStreams streams{all_gather(job_.comm, std::move(mine))};
  streams.order = std::make_unique<PerCorpusOrder>(job_, std::exchange(runs_, {}), owned_.begin,
                                                   streams.counts);
  job_.journal.lap("pack");
  return streams;
}

}  // namespace corpuscat
