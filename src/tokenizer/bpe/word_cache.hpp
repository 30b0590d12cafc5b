#pragma once

#include <array>
#include <string_view>

#include "base/buffer.hpp"
#include "tokenizer/bpe/model.hpp"
#include "tokenizer/bpe/simd.hpp"

namespace corpuscat::bpe {

/// Encodes words for one thread, and remembers the ids of recent ones in a fixed amount of memory.
///
/// A word hashes to a bucket of two slots, of which the first was used last. A slot holds a short
/// word with a few ids itself. For any other word, it points into a ring of records, where new
/// records overwrite the oldest.
class WordCache {
 public:
  /// `encode` may write this many ids past those that it returns.
  static constexpr u64 kSlack = 4;

  explicit WordCache(const Model& model);

  /// Writes the ids of `words` to `out`, and returns their end. `out` needs room for one id for
  /// each byte, plus `kSlack`. Throws Refusal if a word is too long.
  u32* encode(const Words& words, const char* readable_end, u32* out);

 private:
  /// A short word's bytes, with their number in the last byte. A long word has its hash and size.
  struct Key {
    u64 low;
    u64 high;
    bool operator==(const Key& other) const {
      return ((low ^ other.low) | (high ^ other.high)) == 0;
    }
  };

  /// The last byte of `high` is the number of ids, which fill the rest. If that byte is `kInRing`,
  /// `low` is the position of a record, and the rest of `high` is the number of ids.
  struct Slot {
    Key key;
    u64 low;
    u64 high;
  };

  using Bucket = std::array<Slot, 2>;

  static Key key_of(std::string_view word, const char* readable_end);
  u32* encode_slowly(std::string_view word, const Key& key, Bucket& bucket, u32* out);
  u32* recall(const Slot& slot, std::string_view word, u32* out) const;
  Slot remember(const Key& key, std::string_view word, std::span<const u32> ids);

  const Model& model_;
  Buffer<Bucket> buckets_;
  Buffer<char> ring_;
  u64 ring_end_ = 0;  ///< This counts all bytes that the ring has ever advanced by.
};

}  // namespace corpuscat::bpe
