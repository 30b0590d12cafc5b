#include "formats/detail/extents.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace corpuscat {

void Extents::refuse(u64 offset) const {
  throw DataError(file_.path(), cat("byte ", offset),
                  cat("document ", size(), " is past the limit of 2^31 - 1 tokens or bytes"));
}

void Extents::refuse_count() const {
  throw DataError(
      file_.path(), "",
      cat("its ", counted(file_.status().size, "byte"), " unpack to more than ",
          counted(most_documents_, "document"),
          ", the limit for a file of that size; if it is real data, unpack or split it"));
}

void Extents::set_types(std::span<const TokenType> types) {
  for (u64 i = 0; i < size(); ++i) offsets_[i] |= static_cast<u64>(types[i]) << kTypeShift;
}

Probed Extents::finish(ShardFacts facts, std::string column,
                       std::optional<u64> content_bytes) const {
  const bool has_extents = facts.compression != Compression::kByRows && size() > 0;
  const u64 width = width_of(facts.token_type);
  facts.bytes = file_.status().size;
  facts.documents = size();
  facts.is_packed = facts.token_type != TokenType::kPerDocument;
  for (u64 i = 0; i < size(); ++i) {
    facts.is_packed =
        facts.is_packed && (!has_extents || offsets_[i] == offsets_[0] + facts.tokens * width);
    facts.tokens += lengths_[i];
    facts.longest = std::max(facts.longest, lengths_[i]);
  }
  ShardDocuments documents{store_.take<u32>(size()),
                           store_.take<u64>(facts.is_packed ? 0 : size())};
  std::ranges::copy(lengths_, documents.lengths.begin());
  std::copy_n(offsets_.begin(), documents.offsets.size(), documents.offsets.begin());
  if (facts.is_packed && has_extents) facts.data_offset = offsets_[0];

  Hasher hasher;
  hasher.add(content_bytes.value_or(facts.bytes));
  hasher.add(documents.lengths.data(), documents.lengths.size_bytes());
  hasher.add(documents.offsets.data(), documents.offsets.size_bytes());
  facts.fingerprint = hasher.digest64();
  return {facts, documents, std::move(column)};
}

}  // namespace corpuscat
