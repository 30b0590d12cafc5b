#pragma once

#include <set>

#include "catalog/pieces.hpp"

namespace corpuscat {

/// Goes from the samples of a split to documents, and back.
class Locator {
 public:
  Locator(const CatalogFile& catalog, const std::string& split);

  const FileTable& files() const { return files_; }
  u64 size() const { return split_.corpus_index.size(); }
  std::string_view corpus_of(u64 sample) const {
    return files_.corpus_name[split_.corpus[split_.corpus_index[sample]]];
  }
  std::vector<Piece> pieces_of(u64 sample) const;

  /// The rows of a shard, by its absolute path or the end of it. Throws DataError for none, or
  /// several shards.
  std::set<u64> rows_named(const std::string& name) const;

  /// The samples that hold any of those rows, or of one document of them, in order.
  std::vector<u64> samples_with(const std::set<u64>& rows, std::optional<u64> document,
                                u64 threads) const;

 private:
  /// Marks the samples that a corpus supplies whose rows may reach one of `documents`.
  void mark(u64 number, Range documents, std::vector<bool>& marks) const;

  const CatalogFile& catalog_;
  FileTable files_;
  SplitTable split_;
  u64 extra_;
};

}  // namespace corpuscat
