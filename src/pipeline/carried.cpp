#include "pipeline/carried.hpp"

#include "base/text.hpp"
#include "index/keys.hpp"
#include "lineage/schedule.hpp"
#include "lineage/unread.hpp"
#include "plan/mixer.hpp"

namespace corpuscat {
namespace {

using Runs = std::vector<std::optional<CorpusRun>>;

class Planner {
 public:
  Planner(const Job& job, const Device& device, const Recipe& recipe, const Inventory& inventory,
          const SplitRequest& request, const Members& members, const Parent* parent)
      : job_(job),
        recipe_(recipe),
        inventory_(inventory),
        request_(request),
        mixer_(job, device, recipe, inventory, request, members),
        schedule_(recipe, parent, job.journal) {
    const u64 documents_here = choose_corpora();
    lengths_ = gather(inventory.lengths, documents_here);
    const auto splits = !recipe.splits_by_content.value_or(false)
                            ? DistributedArray<u8>()
                            : gather(inventory.splits, documents_here);
    pools_.resize(owned_.size());
    for (u64 i = 0; i < owned_.size(); ++i) ledgers_.emplace_back(job.memory);
    each_owned([&](u64 i, u64 c) {
      const Range documents = corpus(c).documents;
      const u64 first = documents.begin - corpus(owned_.begin).documents.begin;
      pools_[i].emplace(members.pool(c, lengths_.local().subspan(first, documents.size()),
                                     splits.local().empty()
                                         ? splits.local()
                                         : splits.local().subspan(first, documents.size())));
    });
    if (parent != nullptr) inherit(*parent);
  }

  SplitPlan run(const std::vector<Phase>& phases) {
    for (u64 i = schedule_.first_phase(); i < phases.size(); ++i)
      add(phases[i], i + 1 == phases.size());
    return {request_, std::move(segments_), schedule_.starts()};
  }

 private:
  void inherit(const Parent& parent) {
    segments_ = parent.kept_segments(job_, inventory_, request_);
    for (const Segment& segment : segments_) mixer_.count(segment);
    const UnreadAtCut unread(parent, inventory_, segments_.back());
    each_owned([&](u64 i, u64 c) { ledgers_[i] = unread.ledger(c, *pools_[i], job_.memory); });
    job_.journal.lap("carry");
  }

  const Corpus& corpus(u64 number) const {
    return inventory_.corpora[request_.corpora.begin + number];
  }

  /// A corpus goes to the rank whose even share of the documents holds its middle one. Returns
  /// how many documents this rank's corpora have.
  u64 choose_corpora() {
    const Communicator& comm = job_.comm;
    const u64 count = request_.corpora.size();
    const Range all = all_documents();
    u64 size = 0;
    for (u64 c = 0; c < count; ++c) {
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

  Range all_documents() const {
    return {corpus(0).documents.begin, corpus(request_.corpora.size() - 1).documents.end};
  }

  /// Collective. Moves a value for each document to the rank that has its corpus.
  template <class T>
  DistributedArray<T> gather(const DistributedArray<T>& values, u64 documents_here) const {
    DistributedArray<T> gathered(job_.comm, job_.memory, documents_here);
    const Range held = values.mine().clip(all_documents());
    std::vector<typename DistributedArray<T>::Run> runs;
    if (!held.empty())
      runs.push_back({held.begin - all_documents().begin,
                      values.local().subspan(held.begin - values.mine().begin, held.size())});
    gathered.put(job_.comm, job_.threads, runs);
    return gathered;
  }

  /// Collective. `task` takes a corpus's number among this rank's, and in the split.
  void each_owned(const std::function<void(u64, u64)>& task) const {
    fail_together(job_.comm, [&] {
      parallel_for(owned_.size(), job_.threads, [&](u64 i) { task(i, owned_.begin + i); });
    });
  }

  /// Collective.
  Stock start(const Phase& phase, Runs& runs, bool keeps_ledgers) {
    Stock mine{std::vector<u64>(runs.size()), std::vector<double>(runs.size())};
    each_owned([&](u64 i, u64 c) {
      const u64 threads = most(
          1, ceil_div(job_.threads * corpus(c).documents.size(), most(1, lengths_.mine().size())));
      const RunRules rules{stream_key(recipe_.seed, request_.name, corpus(c).name),
                           segments_.size(), phase.seq_len.value_or(0), recipe_.shuffle_block,
                           recipe_.packing == Packing::kBestFit};
      Ledger ledger(job_.memory);
      if (keeps_ledgers) {
        ledger = ledgers_[i];
      } else {
        std::swap(ledger, ledgers_[i]);
      }
      CorpusRun& run = runs[i].emplace(job_.memory, threads, *pools_[i], std::move(ledger), rules);
      mine.rest[i] = run.rest_of_epoch();
      mine.per_epoch[i] = run.per_epoch();
    });
    return {all_gather(job_.comm, std::move(mine.rest)),
            all_gather(job_.comm, std::move(mine.per_epoch))};
  }

  void add(const Phase& phase, bool is_last) {
    const auto runs = std::make_shared<Runs>(owned_.size());
    const Stock stock = start(phase, *runs, schedule_.is_before_cut() && !is_last);
    job_.journal.lap("pack");
    std::optional<u64> samples = mixer_.budget(phase, stock);
    // Epochs that the recipe gives for the whole run come with the parent's taken off.
    if (samples && (phase.samples || !recipe_.phases.empty())) {
      const bool has_begun = schedule_.is_before_cut();
      samples = schedule_.take(phase, *samples, is_last);
      if (has_begun && *samples == 0 && !is_last) return;
    }
    auto [weights, blend] = mixer_.blend(phase, stock, samples);
    if (!samples) schedule_.pass(blend.size());
    const auto picks = std::make_shared<Blend>(std::move(blend));
    std::vector<Supply> mine(runs->size());
    each_owned([&](u64 i, u64 c) {
      CorpusRun& run = *(*runs)[i];
      run.supply(picks->counts()[c]);
      const Served::Facts& facts = run.facts;
      mine[i] = {facts.samples,   facts.documents, facts.tokens,
                 facts.positions, facts.rows,      facts.seq_len == 0 ? 0 : facts.samples,
                 run.pieces(),    facts.epochs,    facts.carried};
      if (!is_last) ledgers_[i] = ledger_after(run, job_.memory);
    });
    Segment& segment = segments_.emplace_back(
        Segment{phase.name, phase.seq_len.value_or(0), recipe_.packing == Packing::kBestFit, false,
                std::move(weights), all_gather(job_.comm, std::move(mine))});
    segment.write = writer(picks, runs, segment.supplies);
    job_.journal.lap("pack");
  }

  std::function<void(const SegmentSinks&)> writer(const std::shared_ptr<const Blend>& blend,
                                                  const std::shared_ptr<const Runs>& runs,
                                                  const std::vector<Supply>& supplies) const {
    std::vector<std::pair<Stream, u64>> places;
    std::pair<Stream, u64> next;
    for (u64 c = 0; c < owned_.end; ++c) {
      if (c >= owned_.begin) places.push_back(next);
      next.first.first_position += supplies[c].positions;
      next.first.first_row += supplies[c].rows;
      next.first.first_shuffled += supplies[c].shuffled;
      next.second += supplies[c].pieces;
    }
    return [&job = job_, blend, runs, places](const SegmentSinks& sinks) {
      blend->write(job, sinks.first_sample, sinks.corpus_index, sinks.corpus_sample, sinks.before);
      job.journal.lap("blend");
      parallel_for(places.size(), job.threads, [&](u64 i) {
        (*runs)[i]->write(places[i].first, sinks.packing, sinks.shuffle);
        if (sinks.piece_starts != nullptr)
          (*runs)[i]->write_pieces(places[i].second, *sinks.piece_starts, *sinks.piece_lengths);
      });
      job.journal.lap("pack");
    };
  }

  const Job& job_;
  const Recipe& recipe_;
  const Inventory& inventory_;
  const SplitRequest& request_;
  Mixer mixer_;
  PhaseSchedule schedule_;
  Range owned_;
  DistributedArray<u32> lengths_;
  std::vector<std::optional<CorpusPool>> pools_;
  std::vector<Ledger> ledgers_;
  std::vector<Segment> segments_;
};

}  // namespace

SplitPlan plan_carried(const Job& job, const Device& device, const Recipe& recipe,
                       const Inventory& inventory, const SplitRequest& request,
                       const Members& members, const std::vector<Phase>& phases,
                       const Parent* parent) {
  return Planner(job, device, recipe, inventory, request, members, parent).run(phases);
}

}  // namespace corpuscat
