#pragma once

#include <span>
#include <vector>

#include "base/types.hpp"

namespace corpuscat {

/// Catalogs store these numbers.
enum class Format : u8 { kMegatron = 1 };

/// Catalogs store these numbers: the width in bytes, plus 128 if the type is signed.
enum class TokenType : u8 {
  kU8 = 1,
  kU16 = 2,
  kU32 = 4,
  kI8 = 129,
  kI16 = 130,
  kI32 = 132,
  kI64 = 136
};

constexpr u64 width_of(TokenType type) { return static_cast<u64>(type) & 15; }

/// What a probe learns of a shard as a whole.
struct ShardFacts {
  u64 bytes = 0;  ///< of the file that holds the tokens
  u64 documents = 0;
  u64 tokens = 0;
  u64 fingerprint = 0;
  u64 data_offset = 0;  ///< where a packed shard's first document starts
  u64 groups = 0;       ///< Megatron's count of document boundaries, which only its cache needs
  u32 longest = 0;
  Format format = Format::kMegatron;
  TokenType token_type = TokenType::kU8;
  bool is_packed = true;  ///< each document starts where the one before ends
};

/// What a probe learns of each document.
struct ShardDocuments {
  std::span<u32> lengths;
  std::span<u64> offsets;  ///< in bytes; empty if the shard is packed
};

/// Lends a probe the memory for its results.
class DocumentStore {
 public:
  virtual ~DocumentStore() = default;

  template <class T>
  std::span<T> take(u64 count) {
    return {static_cast<T*>(take_bytes(count * sizeof(T))), count};
  }

 private:
  virtual void* take_bytes(u64 bytes) = 0;
};

}  // namespace corpuscat
