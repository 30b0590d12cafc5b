#include "inspect/first_different_sample.hpp"

#include <algorithm>
#include <atomic>

#include "base/parallel.hpp"
#include "catalog/pieces.hpp"

namespace corpuscat {
namespace {

struct ComparedSplit {
  ComparedSplit(const CatalogFile& file, const std::string& name)
      : catalog(file), files(file), split(split_table(file, name)), extra(file.extra_tokens()) {}

  u64 read(u64 sample, std::vector<Piece>& pieces) const {
    return find_pieces(catalog, files, split, split.corpus_index[sample],
                       split.corpus_sample[sample], extra, pieces);
  }

  const CatalogFile& catalog;
  FileTable files;
  SplitTable split;
  u64 extra;
};

u64 shared_with_ancestor(const CatalogFile& child, const CatalogFile& other) {
  for (const auto& ancestor :
       child.manifest().value("ancestors", nlohmann::ordered_json::array())) {
    if (ancestor.at("snapshot_id") == other.snapshot_id()) return ancestor.at("samples");
  }
  return 0;
}

}  // namespace

std::optional<u64> first_different_sample(const CatalogFile& before, const CatalogFile& after,
                                          const std::string& split,
                                          const std::vector<u64>& shard_ids, u64 threads) {
  constexpr u64 kBatch = 4096;
  const ComparedSplit a(before, split);
  const ComparedSplit b(after, split);
  const u64 known = split == "train" ? most(shared_with_ancestor(after, before),
                                            shared_with_ancestor(before, after))
                                     : 0;
  const u64 shared = least(a.split.corpus_index.size(), b.split.corpus_index.size());
  const auto same = [&](const Piece& x, const Piece& y) {
    return shard_ids[x.file] == shard_ids[a.files.size() + y.file] && x.document == y.document &&
           x.tokens.begin == y.tokens.begin && x.tokens.end == y.tokens.end;
  };
  std::atomic<u64> first = shared;
  parallel_for(ceil_div(shared - least(known, shared), kBatch), threads, [&](u64 batch) {
    std::vector<Piece> ours;
    std::vector<Piece> theirs;
    for (u64 i = known + batch * kBatch; i < least(first, known + (batch + 1) * kBatch); ++i) {
      if (a.read(i, ours) == b.read(i, theirs) && std::ranges::equal(ours, theirs, same)) continue;
      for (u64 seen = first; i < seen && !first.compare_exchange_weak(seen, i);) {
      }
    }
  });
  if (first == shared && a.split.corpus_index.size() == b.split.corpus_index.size())
    return std::nullopt;
  return first;
}

}  // namespace corpuscat
