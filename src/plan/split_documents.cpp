#include "plan/split_documents.hpp"

#include <bit>

#include "plan/megatron.hpp"

namespace corpuscat {
namespace {

DocumentUse use_of(const std::optional<Selection>& selection) {
  if (!selection) return {};
  DocumentUse use{.is_selected = true,
                  .most_copies = selection->most_copies,
                  .is_grouped = selection->streams.has_value()};
  if (selection->copies) use.copies = selection->copies->local();
  if (selection->streams) use.streams = selection->streams->local();
  return use;
}

/// Returns null if no document is excluded or left out.
const DistributedBitmap* unused_documents(const Inventory& inventory) {
  if (inventory.selection && inventory.selection->copies) return &inventory.selection->left_out;
  return inventory.excluded.count == 0 ? nullptr : &inventory.excluded.documents;
}

}  // namespace

SplitDocuments::SplitDocuments(const Job& job, const Device& device, const Recipe& recipe,
                               const Inventory& inventory, const SplitRequest& request,
                               bool by_range, std::shared_ptr<const Assignment>& shared)
    : job_(job), inventory_(inventory), request_(request), use_(use_of(inventory.selection)) {
  const bool is_hashed = request.share && !by_range && recipe.divides();
  if (is_hashed) share_ = *request.share;
  if (is_hashed) assignment_ = shared;
  if (!assignment_) assign(device, recipe, by_range, is_hashed);
  if (is_hashed) shared = assignment_;
  if (!use_.needs_sorting()) return;
  std::vector<Range> corpora;
  for (u64 s = 0; s < request.streams(); ++s)
    corpora.push_back(inventory.corpora[request.corpus_of(s)].documents);
  const auto sorted = std::make_shared<Sorted>();
  sorted->by_copy = use_.by_copy(job, members());
  std::vector<StreamSorter::Copy> copies;
  for (const DistributedBitmap& bitmap : sorted->by_copy) copies.push_back({bitmap});
  sorted->sorter.emplace(job, device, inventory.lengths, corpora, use_, std::move(copies), false);
  sorted_ = sorted;
  job.journal.lap("split");
}

void SplitDocuments::assign(const Device& device, const Recipe& recipe, bool by_range,
                            bool is_hashed) {
  const auto assignment = std::make_shared<Assignment>();
  Vector<DocumentRun> runs(&job_.memory);
  fail_together(job_.comm, [&] { runs.reserve((by_range ? 2 : 1) * inventory_.shards.size()); });
  const auto bounds = split_bounds(recipe);
  u64 largest = 0;
  u64 left_out = 0;
  for (u64 c = request_.corpora.begin; c < request_.corpora.end; ++c) {
    const Corpus& corpus = inventory_.corpora[c];
    largest = most(largest, corpus.documents.size());
    left_out += corpus.documents.size();
    for (const Shard& shard : inventory_.shards_of(corpus)) {
      if (shard.is_retired()) continue;
      const u64 documents = shard.facts().documents;
      const u64 key = inventory_.split_keys.empty() || !request_.share
                          ? default_split_key(shard.facts().fingerprint, documents, by_range)
                          : inventory_.split_keys[&shard - inventory_.shards.data()];
      const auto add = [&](Range in_shard) {
        const u64 first = shard.first_document + in_shard.begin;
        if (in_shard.begin >= in_shard.end) return;
        runs.push_back(
            {first, in_shard.size(), key, in_shard.begin, first - corpus.documents.begin, c});
        left_out -= in_shard.size();
      };
      add(by_range ? sequences_of(key, request_, bounds) : Range{0, documents});
      // Documents that were appended after the ranges were cut go to train.
      if (by_range && request_.share == 0) add({key, documents});
      assignment->length_bits =
          most(assignment->length_bits, std::bit_width(shard.facts().longest));
    }
  }
  assignment_ = assignment;
  const DistributedBitmap* unused = unused_documents(inventory_);
  const bool has_all = !is_hashed && left_out == 0 && unused == nullptr;
  if (has_all && !use_.needs_sorting()) return;
  fail_together(job_.comm, [&] {
    if (largest >> (64 - assignment->length_bits) == 0) return;
    throw DataError("--split", "",
                    "a corpus's documents times its longest document is past the limit of 2^64");
  });
  if (has_all) return;
  const bool is_given = is_hashed && !recipe.splits_by_position();
  assignment->counted.emplace(job_, device, inventory_.lengths, runs, request_.corpora.end,
                              is_hashed ? split_rule(recipe) : SplitRule(),
                              is_given ? inventory_.splits.local() : std::span<const u8>(), unused);
  job_.journal.lap("split");
}

std::vector<Tally> SplitDocuments::sizes() const {
  if (sorted_) return sorted_->sorter->sizes();
  std::vector<Tally> sizes;
  for (u64 c = request_.corpora.begin; c < request_.corpora.end; ++c) {
    const Corpus& corpus = inventory_.corpora[c];
    sizes.push_back(assignment_->counted ? assignment_->counted->tally(c, share_)
                                         : Tally{corpus.documents.size(), corpus.tokens});
  }
  return sizes;
}

DistributedBitmap SplitDocuments::members() const {
  if (assignment_->counted && !sorted_) return assignment_->counted->members(share_);
  DistributedBitmap members;
  fail_together(job_.comm, [&] { members = {job_.comm, job_.memory, inventory_.documents}; });
  const Range all{inventory_.corpora[request_.corpora.begin].documents.begin,
                  inventory_.corpora[request_.corpora.end - 1].documents.end};
  sorted_ ? members.insert(sorted_->by_copy[0], all) : members.insert(all);
  return members;
}

}  // namespace corpuscat
