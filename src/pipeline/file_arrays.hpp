#pragma once

#include "catalog/writer.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// The part of a catalog that says which documents there are, and where.
class FileArrays {
 public:
  /// Declares the arrays, and adds the totals to the manifest.
  FileArrays(CatalogWriter& writer, const Inventory& inventory, bool has_hashes,
             nlohmann::ordered_json& manifest);

  /// Collective. Fills the arrays that have a value for each document.
  void write(const Job& job) const;

 private:
  /// Puts `documents/end` for `documents`, whose first follows `carried` tokens of its shard.
  void write_ends(Range documents, u64 carried) const;
  std::vector<Shard>::const_iterator shard_of(u64 document) const;

  const Inventory& inventory_;
  std::vector<u64> first_wraps_{0};
  ArraySink* ends_ = nullptr;
  ArraySink* wraps_ = nullptr;
  ArraySink* offsets_ = nullptr;
};

}  // namespace corpuscat
