#pragma once

#include "formats/shard.hpp"
#include "storage/file.hpp"

namespace corpuscat {

/// Collects a shard's documents, and works out the rest of its facts.
class Extents {
 public:
  explicit Extents(const File& file) : file_(file) {}

  /// `offset` is in bytes, and `length` in tokens. Throws DataError past 2^31 - 1.
  void add(u64 offset, u64 length) {
    if (length > INT32_MAX) refuse(offset);
    offsets_.push_back(offset);
    lengths_.push_back(static_cast<u32>(length));
  }
  u64 size() const { return lengths_.size(); }
  /// Marks each document with a type of its own.
  void set_types(std::span<const TokenType> types);

  /// `facts` has the format, the token type and the compression. `content_bytes` is the size that
  /// the fingerprint takes, if that is not the file's.
  Probed finish(ShardFacts facts, DocumentStore& store, std::string column = "",
                std::optional<u64> content_bytes = {}) const;

 private:
  [[noreturn]] void refuse(u64 offset) const;

  const File& file_;
  std::vector<u64> offsets_;
  std::vector<u32> lengths_;
};

}  // namespace corpuscat
