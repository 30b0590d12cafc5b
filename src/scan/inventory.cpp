#include "scan/inventory.hpp"

namespace corpuscat {

void Inventory::add_up() {
  documents = extents = 0;
  for (Corpus& corpus : corpora) {
    corpus.documents.begin = documents;
    corpus.tokens = 0;
    for (Shard& shard : std::span(shards).subspan(corpus.shards.begin, corpus.shards.size())) {
      shard.first_document = documents;
      shard.first_extent = extents;
      documents += shard.facts().documents;
      extents += shard.facts().is_packed ? 0 : shard.facts().documents;
      corpus.tokens += shard.facts().tokens;
    }
    corpus.documents.end = documents;
  }
}

void Inventory::exclude(const Communicator& comm, DistributedBitmap bitmap) {
  std::array<u64, 2> counts = {bitmap.count(bitmap.mine()), 0};
  for (u64 s = 0; s < shards.size() && counts[0] != 0; ++s) {
    const u64 first = shards[s].first_document;
    if (!shards[s].is_repeat && !shards[s].is_retired())
      counts[1] += bitmap.count({first, first + shards[s].facts().documents});
  }
  comm.sum(counts);
  const u64 last = std::ranges::max(all_gather_one(comm, bitmap.last()));
  excluded = {std::move(bitmap), counts[0], last, counts[1]};
}

Range Inventory::corpora_of(u64 mixture) const {
  const auto first_of = [&](u64 number) {
    return static_cast<u64>(std::ranges::lower_bound(corpora, number, {}, &Corpus::mixture) -
                            corpora.begin());
  };
  return {first_of(mixture), first_of(mixture + 1)};
}

}  // namespace corpuscat
