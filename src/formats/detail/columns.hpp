#pragma once

#include "formats/shard.hpp"

namespace corpuscat {

struct Column {
  enum class Kind : u8 {
    kTokens,    ///< A row has a list or an array of integers.
    kBytes,     ///< A row of MDS has bytes, which may be tokens of a type that is not recorded.
    kIntegers,  ///< Arrow has a number for each row, or else a document in each record batch.
    kNumber,    ///< A row has one number.
    kText,
    kOther,
  };

  std::string name;
  Kind kind = Kind::kOther;
};

struct ColumnChoice {
  u64 number = 0;
  bool is_tokens = false;
  u8 label_column = 0;  ///< This is as in `ShardFacts`.
};

/// Returns whether a column's name says that its integers are tokens.
bool is_named_like_tokens(std::string_view name);

/// Returns whether a column of this name holds the documents, unless an option names another.
bool is_usual_column_name(std::string_view name);

/// Chooses the column that holds the documents: the one that the options name, one with a usual
/// name, or the only one that could. Throws DataError if the choice is ambiguous.
ColumnChoice choose_column(const std::string& path, std::span<const Column> columns,
                           const ShardOptions& options);

/// Does the same for `tokenize`, whose shards no longer show the choice to `build`. So a text must
/// be named or be called "text", and ids beside labels must be named. With `wants_text`, a text
/// outranks ids, and ids beside what may be a text are ambiguous.
ColumnChoice choose_record_column(const std::string& path, std::span<const Column> columns,
                                  const ShardOptions& options, bool wants_text);

}  // namespace corpuscat
