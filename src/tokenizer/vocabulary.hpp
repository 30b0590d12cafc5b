#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/buffer.hpp"

namespace corpuscat {

/// Maps tokens, spelled as in a `tokenizer.json`, to their ids.
class Vocabulary {
 public:
  /// Makes room for `capacity` tokens, and no more may be added.
  explicit Vocabulary(u64 capacity = 0);

  /// Returns false, and changes nothing, if the token is there already.
  bool add(std::string_view token, u32 id);
  std::optional<u32> find(std::string_view token) const;
  /// Starts the read from memory that `find` will need.
  void prefetch(std::string_view token) const;

  u64 size() const { return size_; }
  /// Returns one more than the largest id.
  u64 id_limit() const { return id_limit_; }
  u64 longest_token() const { return longest_token_; }

 private:
  static constexpr u32 kUnused = UINT32_MAX;

  struct Slot {
    u32 tag = 0;  ///< This is the half of the hash that does not choose the slot.
    u32 id = 0;
    u32 offset = 0;
    u32 size = kUnused;
  };

  /// Returns the index of the token's slot, or of the unused one where it belongs.
  u64 probe(std::string_view token, u64 hash) const;

  Buffer<Slot> slots_;
  std::string spellings_;
  u64 size_ = 0;
  u64 id_limit_ = 0;
  u64 longest_token_ = 0;
};

}  // namespace corpuscat
