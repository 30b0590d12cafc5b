#include "plan/split_documents.hpp"

#include <bit>

#include "plan/megatron.hpp"

namespace corpuscat {
namespace {

/// Adds the runs between the excluded documents. `wanted` are numbers in the shard.
void add_runs(const Inventory& inventory, u64 corpus, const Shard& shard, u64 split_key,
              Range wanted, Vector<DocumentRun>& runs) {
  const u64 end = shard.first_document + wanted.end;
  u64 at = shard.first_document + wanted.begin;
  for (auto hole = std::ranges::lower_bound(inventory.excluded, at); at < end; ++hole) {
    const u64 stop = hole == inventory.excluded.end() ? end : least(*hole, end);
    if (stop > at)
      runs.push_back({at, stop - at, split_key, at - shard.first_document,
                      at - inventory.corpora[corpus].documents.begin, corpus});
    if (stop == end) return;
    at = stop + 1;
  }
}

}  // namespace

SplitDocuments::SplitDocuments(const Job& job, const Device& device, const Recipe& recipe,
                               const Inventory& inventory, const SplitRequest& request,
                               bool by_range, std::shared_ptr<const Assignment>& shared)
    : job_(job), inventory_(inventory), corpora_(request.corpora) {
  const bool is_hashed = request.share && !by_range && recipe.divides();
  if (is_hashed) share_ = *request.share;
  if (is_hashed && shared) {
    assignment_ = shared;
    return;
  }
  const auto assignment = std::make_shared<Assignment>(
      Assignment{Vector<DocumentRun>(&job.memory), is_hashed ? split_rule(recipe) : SplitRule()});
  assignment->is_by_content = is_hashed && recipe.splits_by_content.value_or(false);
  fail_together(job.comm, [&] {
    assignment->runs.reserve(inventory.shards.size() + inventory.excluded.size());
  });
  const auto bounds = split_bounds(recipe);
  u64 largest = 0;
  u64 left_out = 0;
  for (u64 c = corpora_.begin; c < corpora_.end; ++c) {
    const Corpus& corpus = inventory.corpora[c];
    largest = most(largest, corpus.documents.size());
    left_out += corpus.documents.size();
    for (const Shard& shard : inventory.shards_of(corpus)) {
      if (shard.is_retired()) continue;
      const u64 documents = shard.facts().documents;
      const u64 key = inventory.split_keys.empty() || !request.share
                          ? default_split_key(shard.facts().fingerprint, documents, by_range)
                          : inventory.split_keys[&shard - inventory.shards.data()];
      add_runs(inventory, c, shard, key,
               by_range ? sequences_of(key, request, bounds) : Range{0, documents},
               assignment->runs);
      // Documents that were appended after the ranges were cut go to train.
      if (by_range && request.share == 0)
        add_runs(inventory, c, shard, key, {key, documents}, assignment->runs);
      assignment->length_bits =
          most(assignment->length_bits, std::bit_width(shard.facts().longest));
    }
  }
  for (const DocumentRun& run : assignment->runs) left_out -= run.count;
  assignment_ = assignment;
  if (is_hashed) shared = assignment;
  if (!is_hashed && left_out == 0) return;
  fail_together(job.comm, [&] {
    if (largest >> (64 - assignment->length_bits) == 0) return;
    throw DataError("--split", "",
                    "a corpus's documents times its longest document is past the limit of 2^64");
  });
  assignment->counted.emplace(
      job, device, inventory.lengths, assignment->runs, corpora_.end, assignment->rule,
      assignment->is_by_content ? inventory.splits.local() : std::span<const u8>());
  job.journal.lap("split");
}

Tally SplitDocuments::size_of(u64 number) const {
  const Corpus& corpus = inventory_.corpora[corpora_.begin + number];
  return assignment_->counted ? assignment_->counted->tally(corpora_.begin + number, share_)
                              : Tally{corpus.documents.size(), corpus.tokens};
}

std::vector<Tally> SplitDocuments::sizes() const {
  std::vector<Tally> sizes;
  for (u64 c = 0; c < corpora_.size(); ++c) sizes.push_back(size_of(c));
  return sizes;
}

CorpusPool SplitDocuments::pool(u64 number, std::span<const u32> lengths,
                                std::span<const u8> splits) const {
  CorpusPool pool{lengths, Vector<u64>(&job_.memory), size_of(number).tokens};
  pool.members.reserve(size_of(number).documents);
  const u64 corpus = corpora_.begin + number;
  const bool takes_all = assignment_->rule.valid_from == SplitRule::kScale;
  for (auto run = std::ranges::lower_bound(assignment_->runs, corpus, {}, &DocumentRun::corpus);
       run != assignment_->runs.end() && run->corpus == corpus; ++run) {
    for (u64 i = 0; i < run->count; ++i) {
      const u64 split =
          assignment_->is_by_content
              ? splits[run->in_corpus + i]
              : (takes_all ? 0 : assignment_->rule(run->split_key, run->in_shard + i));
      if (split == share_) pool.members.push_back(run->in_corpus + i);
    }
  }
  return pool;
}

}  // namespace corpuscat
