#pragma once

#include "formats/shard.hpp"
#include "storage/file.hpp"

// Reads the documents of a probed shard, where the probe found their offsets.
namespace corpuscat {

struct Extent {
  u64 offset = 0;  ///< in the file, or in what it unpacks to
  TokenType type = TokenType::kU8;
};

/// Where a document starts. It follows `tokens_before` tokens of its shard.
inline Extent extent_of(const Probed& probed, u64 document, u64 tokens_before) {
  const TokenType type = probed.facts.token_type;
  if (probed.facts.is_packed)
    return {probed.facts.data_offset + tokens_before * width_of(type), type};
  const u64 offset = probed.documents.offsets[document];
  if (type != TokenType::kPerDocument) return {offset, type};
  return {offset & ((u64{1} << kTypeShift) - 1), static_cast<TokenType>(offset >> kTypeShift)};
}

/// A line of text comes without its line end.
void visit_documents(const File& data, const Probed& probed, const DocumentVisitor& visit);

}  // namespace corpuscat
