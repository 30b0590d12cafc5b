#pragma once

#include "formats/shard.hpp"

namespace corpuscat {

struct Column {
  enum class Kind : u8 {
    kTokens,    ///< a list or array of integers
    kBytes,     ///< of MDS, which may be tokens of a type that is not recorded
    kIntegers,  ///< of Arrow: a number for each row, or else a document in each record batch
    kNumber,    ///< one for each row
    kText,
    kOther,
  };

  std::string name;
  Kind kind = Kind::kOther;
};

struct ColumnChoice {
  u64 number = 0;
  bool is_tokens = false;
  u8 label_column = 0;  ///< as in `ShardFacts`
};

/// Returns whether a column's name says that its integers are tokens.
bool is_named_like_tokens(std::string_view name);

/// Chooses the column that holds the documents: the one that the options name, one with a usual
/// name, or the only one that could. Throws DataError if the choice is ambiguous.
ColumnChoice choose_column(const std::string& path, std::span<const Column> columns,
                           const ShardOptions& options);

}  // namespace corpuscat
