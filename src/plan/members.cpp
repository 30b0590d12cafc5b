#include "plan/members.hpp"

#include <bit>

#include "plan/megatron.hpp"

namespace corpuscat {
namespace {

SplitRule rule_of(const std::array<double, 3>& shares) {
  const auto bound = [sum = shares[0] + shares[1] + shares[2]](double share) {
    return static_cast<u64>(share / sum * static_cast<double>(SplitRule::kScale));
  };
  return {bound(shares[0]), bound(shares[0] + shares[1])};
}

/// Adds the runs between the excluded documents. `wanted` are numbers in the shard.
void add_runs(const Inventory& inventory, u64 corpus, const Shard& shard, Range wanted,
              Vector<DocumentRun>& runs) {
  const u64 end = shard.first_document + wanted.end;
  u64 at = shard.first_document + wanted.begin;
  for (auto hole = std::ranges::lower_bound(inventory.excluded, at); at < end; ++hole) {
    const u64 stop = hole == inventory.excluded.end() ? end : least(*hole, end);
    if (stop > at)
      runs.push_back({at, stop - at, shard.facts().fingerprint, at - shard.first_document,
                      at - inventory.corpora[corpus].documents.begin, corpus});
    if (stop == end) return;
    at = stop + 1;
  }
}

}  // namespace

Members::Members(const Job& job, const Device& device, const Recipe& recipe,
                 const Inventory& inventory, const SplitRequest& request, bool by_range,
                 std::shared_ptr<const Deal>& last)
    : job_(job), device_(device), inventory_(inventory), corpora_(request.corpora) {
  const bool is_hashed =
      request.share && !by_range && recipe.split && std::ranges::count(*recipe.split, 0.0) < 2;
  if (is_hashed) share_ = *request.share;
  if (is_hashed && last) {
    deal_ = last;
    return;
  }
  const auto deal = std::make_shared<Deal>(
      Deal{Vector<DocumentRun>(&job.memory), is_hashed ? rule_of(*recipe.split) : SplitRule()});
  fail_together(job.comm,
                [&] { deal->runs.reserve(inventory.shards.size() + inventory.excluded.size()); });
  const auto bounds = split_bounds(recipe);
  u64 largest = 0;
  u64 left_out = 0;
  for (u64 c = corpora_.begin; c < corpora_.end; ++c) {
    const Corpus& corpus = inventory.corpora[c];
    largest = most(largest, corpus.documents.size());
    left_out += corpus.documents.size();
    for (const Shard& shard : inventory.shards_of(corpus)) {
      if (shard.is_retired()) continue;
      add_runs(inventory, c, shard,
               by_range ? sequences_of(shard.facts().documents, request, bounds)
                        : Range{0, shard.facts().documents},
               deal->runs);
      deal->length_bits = most(deal->length_bits, std::bit_width(shard.facts().longest));
    }
  }
  for (const DocumentRun& run : deal->runs) left_out -= run.count;
  deal_ = deal;
  if (is_hashed) last = deal;
  if (!is_hashed && left_out == 0) return;
  fail_together(job.comm, [&] {
    if (largest >> (64 - deal->length_bits) == 0) return;
    throw DataError("--split", "",
                    "a corpus's documents times its longest document is past the limit of 2^64");
  });
  deal->dealt.emplace(job, device, inventory.lengths, deal->runs, corpora_.end, deal->rule);
  job.journal.lap("split");
}

Tally Members::tally(u64 number) const {
  const Corpus& corpus = inventory_.corpora[corpora_.begin + number];
  return deal_->dealt ? deal_->dealt->tally(corpora_.begin + number, share_)
                      : Tally{corpus.documents.size(), corpus.tokens};
}

std::vector<Stream> Members::streams() const {
  std::vector<Stream> streams;
  u64 pooled = deal_->dealt ? 0 : inventory_.corpora[corpora_.begin].documents.begin;
  for (u64 c = 0; c < corpora_.size(); pooled += tally(c++).documents)
    streams.push_back(
        {.documents = tally(c).documents, .tokens = tally(c).tokens, .pool_start = pooled});
  return streams;
}

void Members::pack(const Streams& streams, const PackSinks& sinks) const {
  DistributedArray<u64> entries;
  if (deal_->dealt) {
    entries = deal_->dealt->pool(share_, deal_->length_bits);
    job_.journal.lap("split");
  }
  Pool pool = deal_->dealt ? Pool(job_, device_, entries, deal_->length_bits)
                           : Pool(job_, device_, inventory_.lengths);
  corpuscat::pack(job_, device_, streams, pool, nullptr, sinks);
  job_.journal.lap("pack");
}

CorpusPool Members::pool(u64 number, std::span<const u32> lengths) const {
  CorpusPool pool{lengths, Vector<u64>(&job_.memory), tally(number).tokens};
  pool.members.reserve(tally(number).documents);
  const u64 corpus = corpora_.begin + number;
  const bool takes_all = deal_->rule.valid_from == SplitRule::kScale;
  for (auto run = std::ranges::lower_bound(deal_->runs, corpus, {}, &DocumentRun::corpus);
       run != deal_->runs.end() && run->corpus == corpus; ++run) {
    for (u64 i = 0; i < run->count; ++i) {
      if ((takes_all ? 0 : deal_->rule(run->fingerprint, run->in_shard + i)) == share_)
        pool.members.push_back(run->in_corpus + i);
    }
  }
  return pool;
}

}  // namespace corpuscat
