#pragma once

#include "attributes/sources.hpp"

namespace corpuscat {

/// Reads the attributes that a corpus's rules name, for consecutive documents of one shard. Every
/// failure is a DataError.
class ShardAttributes {
 public:
  /// It starts at document `first`, which is numbered among all. The documents must be this rank's.
  ShardAttributes(const AttributeSources& sources, const Inventory& inventory,
                  const CorpusRules& rules, u64 corpus, u64 shard, u64 first);

  /// Replaces the columns by those of the next documents. With the shard's last, it checks that no
  /// table has more rows.
  void read(u64 count);

  /// Attributes are numbered as in `CorpusRules::names`.
  const AttributeColumn& column(u64 number) const { return columns_[number]; }
  const AttributeColumn& column(std::string_view name) const {
    return columns_[rules_.number_of(name)];
  }
  /// The table that has an attribute. It is null for `tokens`, and if every value is missing.
  const ShardTable* table_of(u64 number) const;
  /// The file that an attribute comes from, for messages.
  std::string path_of(std::string_view name) const;

 private:
  static constexpr u64 kNoTable = UINT64_MAX;

  /// Gives each attribute that has no table yet to the one of `tables` that has it.
  void assign(Range tables, bool looks_later);
  void check_ids(const AttributeSources& sources, u64 shard, const ShardTable& side) const;
  void require_rows(const ShardTable& table, u64 rows, bool is_enough) const;

  const Inventory& inventory_;
  const CorpusRules& rules_;
  const Shard& shard_;
  u64 row_;  ///< This document of the shard is the next.
  std::vector<ShardTable> tables_;
  std::vector<u64> table_numbers_;  ///< Each attribute has the number of its table, or `kNoTable`.
  std::vector<AttributeColumn> columns_;
  std::vector<std::vector<AttributeColumn*>> columns_of_;  ///< Each table fills these.
};

}  // namespace corpuscat
