#pragma once

#include "catalog/tables.hpp"
#include "index/corpus_run.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

/// The catalog that a run continues, and the sample of train at which it does.
class Parent {
 public:
  /// Throws DataError if train has fewer samples. `catalog` must outlive it.
  Parent(const CatalogFile& catalog, u64 at_sample);

  const CatalogFile& catalog() const { return catalog_; }
  const FileTable& files() const { return files_; }
  const SplitTable& train() const { return train_; }
  u64 at_sample() const { return at_sample_; }
  /// How many of its segments have a sample before the cut.
  u64 kept() const { return kept_; }
  u64 tokens_before_cut() const;
  /// Whether its shards are split as Megatron does it. That must stay, or train would see valid.
  bool splits_by_range() const;

  /// Collective. Those segments, for a train split of `corpora` corpora that begins with its own.
  std::vector<Segment> kept_segments(const Job& job, u64 corpora) const;

  /// Where one of its corpora stands at the cut. `last` is the last kept segment.
  Ledger ledger(u64 number, const Segment& last, Memory& memory) const;

 private:
  void copy(const Job& job, u64 number, const SegmentSinks& sinks) const;

  const CatalogFile& catalog_;
  FileTable files_;
  SplitTable train_;
  u64 at_sample_;
  u64 kept_ = 0;
};

}  // namespace corpuscat
