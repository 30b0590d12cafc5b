#include "plan/carried.hpp"

#include "base/text.hpp"
#include "index/keys.hpp"
#include "plan/inherit.hpp"
#include "plan/mixer.hpp"

namespace corpuscat {
namespace {

using Runs = std::vector<std::optional<CorpusRun>>;

class Planner {
 public:
  Planner(const Job& job, const Device& device, const Recipe& recipe, const Inventory& inventory,
          const SplitRequest& request, const Members& members)
      : job_(job),
        recipe_(recipe),
        inventory_(inventory),
        request_(request),
        mixer_(job, device, recipe, inventory, request, members) {
    gather_lengths();
    pools_.resize(owned_.size());
    for (u64 i = 0; i < owned_.size(); ++i) ledgers_.emplace_back(job.memory);
    each_owned([&](u64 i, u64 c) {
      const Range documents = corpus(c).documents;
      pools_[i].emplace(members.pool(
          c, lengths_.local().subspan(documents.begin - corpus(owned_.begin).documents.begin,
                                      documents.size())));
    });
  }

  void inherit(const Parent& parent) {
    segments_ = parent.kept_segments(job_, request_.corpora.size());
    for (const Segment& segment : segments_) mixer_.count(segment);
    const Inheritance inheritance(parent, inventory_, segments_.back());
    each_owned([&](u64 i, u64 c) { ledgers_[i] = inheritance.ledger(c, *pools_[i], job_.memory); });
    passed_ = parent.at_sample();
    job_.journal.lap("carry");
  }

  std::vector<Segment> run(const std::vector<Phase>& phases) {
    for (const Phase& phase : phases) add(phase, &phase == &phases.back());
    return std::move(segments_);
  }

 private:
  const Corpus& corpus(u64 number) const {
    return inventory_.corpora[request_.corpora.begin + number];
  }

  /// A corpus goes to the rank whose even share of the documents holds its middle one.
  void gather_lengths() {
    const Communicator& comm = job_.comm;
    const u64 count = request_.corpora.size();
    const Range all{corpus(0).documents.begin, corpus(count - 1).documents.end};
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
    lengths_ = {comm, job_.memory, size};
    const Range held = inventory_.lengths.mine().clip(all);
    std::vector<DistributedArray<u32>::Run> runs;
    if (!held.empty())
      runs.push_back(
          {held.begin - all.begin, inventory_.lengths.local().subspan(
                                       held.begin - inventory_.lengths.mine().begin, held.size())});
    lengths_.put(comm, job_.threads, runs);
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
    const Stock stock = start(phase, *runs, passed_ != 0 && !is_last);
    job_.journal.lap("pack");
    std::optional<u64> samples = mixer_.budget(phase, stock);
    if (passed_ != 0 && samples && (phase.samples || !recipe_.phases.empty())) {
      if (*samples < passed_ && is_last)
        throw UsageError(cat("the budget is that of the whole run, and it ends ",
                             counted(passed_ - *samples, "sample"), " before --at-sample"));
      const u64 before_cut = least(*samples, passed_);
      passed_ -= before_cut;
      if ((*samples -= before_cut) == 0 && !is_last) return;
    }
    auto [weights, blend] = mixer_.blend(phase, stock, samples);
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
  Range owned_;
  DistributedArray<u32> lengths_;
  std::vector<std::optional<CorpusPool>> pools_;
  std::vector<Ledger> ledgers_;
  std::vector<Segment> segments_;
  u64 passed_ = 0;  ///< samples of the budgets to come that the parent has served
};

}  // namespace

std::vector<Segment> plan_carried(const Job& job, const Device& device, const Recipe& recipe,
                                  const Inventory& inventory, const SplitRequest& request,
                                  const Members& members, const std::vector<Phase>& phases,
                                  const Parent* parent) {
  Planner planner(job, device, recipe, inventory, request, members);
  if (parent != nullptr) planner.inherit(*parent);
  return planner.run(phases);
}

}  // namespace corpuscat
