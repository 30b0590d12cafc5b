#pragma once

#include "index/corpus_run.hpp"
#include "lineage/unread.hpp"
#include "pipeline/orderer.hpp"
#include "plan/split_documents.hpp"

namespace corpuscat {

/// Orders each corpus on the CPU of one rank. It carries the unread rest of an epoch from one
/// segment to the next, and it can pack by best fit.
class PerCorpusOrderer final : public Orderer {
 public:
  /// Collective. Moves the lengths of each corpus to its rank. All arguments but `documents` must
  /// outlive the orderer.
  PerCorpusOrderer(const Job& job, const Recipe& recipe, const Inventory& inventory,
                   const SplitRequest& request, const SplitDocuments& documents);

  /// Collective, before the first `begin`. Starts each corpus where the parent left it.
  void resume(const UnreadAtCut& unread);

  EpochSamples begin(u64 number, const SampleLayout& layout, bool may_abandon) override;
  OrderedStreams order(const std::vector<u64>& drawn, bool is_last) override;

 private:
  const Corpus& corpus(u64 number) const {
    return inventory_.corpora[request_.corpora.begin + number];
  }
  Range all_documents() const {
    return {corpus(0).documents.begin, corpus(request_.corpora.size() - 1).documents.end};
  }
  u64 choose_corpora();
  template <class T>
  DistributedArray<T> gather(const DistributedArray<T>& values, u64 documents_here) const;
  void each_owned(const std::function<void(u64, u64)>& task) const;

  const Job& job_;
  const Recipe& recipe_;
  const Inventory& inventory_;
  const SplitRequest& request_;
  Range owned_;  ///< This rank's corpora. The vectors below have an element for each.
  DistributedArray<u32> lengths_;
  std::vector<std::optional<CorpusPool>> pools_;
  std::vector<EpochProgress> progress_;
  std::vector<std::optional<CorpusRun>> runs_;  ///< These are for the segment that has begun.
};

}  // namespace corpuscat
