#include "plan/split_documents.hpp"

#include <bit>

#include "plan/megatron.hpp"

namespace corpuscat {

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
  const auto assignment = std::make_shared<Assignment>();
  Vector<DocumentRun> runs(&job.memory);
  fail_together(job.comm, [&] { runs.reserve((by_range ? 2 : 1) * inventory.shards.size()); });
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
      const auto add = [&](Range in_shard) {
        const u64 first = shard.first_document + in_shard.begin;
        if (in_shard.begin >= in_shard.end) return;
        runs.push_back(
            {first, in_shard.size(), key, in_shard.begin, first - corpus.documents.begin, c});
        left_out -= in_shard.size();
      };
      add(by_range ? sequences_of(key, request, bounds) : Range{0, documents});
      // Documents that were appended after the ranges were cut go to train.
      if (by_range && request.share == 0) add({key, documents});
      assignment->length_bits =
          most(assignment->length_bits, std::bit_width(shard.facts().longest));
    }
  }
  assignment_ = assignment;
  if (is_hashed) shared = assignment;
  const Exclusions& excluded = inventory.excluded;
  if (!is_hashed && left_out == 0 && excluded.count == 0) return;
  fail_together(job.comm, [&] {
    if (largest >> (64 - assignment->length_bits) == 0) return;
    throw DataError("--split", "",
                    "a corpus's documents times its longest document is past the limit of 2^64");
  });
  const bool is_by_content = is_hashed && recipe.splits_by_content.value_or(false);
  assignment->counted.emplace(job, device, inventory.lengths, runs, corpora_.end,
                              is_hashed ? split_rule(recipe) : SplitRule(),
                              is_by_content ? inventory.splits.local() : std::span<const u8>(),
                              excluded.count == 0 ? nullptr : &excluded.documents);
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

DistributedBitmap SplitDocuments::members() const {
  if (!has_all()) return assignment_->counted->members(share_);
  DistributedBitmap members;
  fail_together(job_.comm, [&] { members = {job_.comm, job_.memory, inventory_.documents}; });
  members.insert({inventory_.corpora[corpora_.begin].documents.begin,
                  inventory_.corpora[corpora_.end - 1].documents.end});
  return members;
}

}  // namespace corpuscat
