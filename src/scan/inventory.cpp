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

u64 Inventory::excluded_documents() const {
  return std::ranges::count_if(excluded, [&](u64 document) {
    const Shard& shard = shard_of(document);
    return !shard.is_repeat && !shard.is_retired();
  });
}

Range Inventory::corpora_of(u64 mixture) const {
  const auto first_of = [&](u64 number) {
    return static_cast<u64>(std::ranges::lower_bound(corpora, number, {}, &Corpus::mixture) -
                            corpora.begin());
  };
  return {first_of(mixture), first_of(mixture + 1)};
}

}  // namespace corpuscat
