#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/vocabulary.hpp"

namespace corpuscat::bpe {

/// One rule: the adjacent tokens `left` and `right` become `merged`.
struct Merge {
  u32 left = 0;
  u32 right = 0;
  u32 merged = 0;
};

/// Turns the bytes of one word into ids. It is thread-safe.
class Model {
 public:
  /// Ids and ranks must be below these, so that a pair and its rank fit in 64 bits.
  static constexpr u64 kIdLimit = (u64{1} << 21) - 1;
  static constexpr u64 kRankLimit = (u64{1} << 22) - 1;

  /// No two tokens may share an id. Earlier merges apply first. With `ignores_merges`, a word that
  /// is a token becomes that token, whatever the merges would make of it.
  Model(Vocabulary vocabulary, std::span<const Merge> merges, bool ignores_merges);

  /// Writes the ids of `word` to `out`, which needs room for one for each byte. Returns their
  /// number. Bytes that have no token are dropped.
  u64 encode(std::string_view word, u32* out) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  bool has_every_byte() const;

 private:
  static constexpr u32 kNoToken = kIdLimit;
  static constexpr u32 kNoRank = kRankLimit;
  static constexpr u64 kShortWord = 48;

  u64 pair_slot(u64 pair) const;
  u32 rank_of(u32 left, u32 right) const;
  std::optional<u32> whole_token(std::string_view word) const;
  u64 merge_short(u32* ids, u64 count) const;
  u64 merge_long(u32* ids, u64 count) const;

  Vocabulary vocabulary_;
  bool ignores_merges_;
  std::array<u32, 256> byte_ids_{};
  std::vector<u64> pairs_;   ///< This is a hash table. An entry has two ids, and then their rank.
  std::vector<u32> merged_;  ///< This has the token that each rank makes.
};

}  // namespace corpuscat::bpe
