#include "tokenizer/bpe/model.hpp"

#include <algorithm>
#include <string>

namespace corpuscat::bpe {
namespace {

/// A file spells each byte as one visible character. Those that are visible in Latin-1 stand for
/// themselves, and the others take the code points from U+0100 on.
constexpr std::array<u32, 256> kByteCharacters = [] {
  std::array<u32, 256> codes{};
  u32 spare = 0x100;
  for (u32 byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    codes[byte] = is_visible ? byte : spare++;
  }
  return codes;
}();

void append_spelling(u8 byte, std::string& spelling) {
  const u32 code = kByteCharacters[byte];
  if (code >= 0x80) spelling += static_cast<char>(0xc0 | code >> 6);
  spelling += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3f));
}

}  // namespace

Model::Model(Vocabulary vocabulary, std::span<const Merge> merges, bool ignores_merges)
    : vocabulary_(std::move(vocabulary)), ignores_merges_(ignores_merges), pairs_(merges) {
  for (u32 byte = 0; byte < 256; ++byte) {
    std::string spelling;
    append_spelling(byte, spelling);
    byte_ids_[byte] = vocabulary_.find(spelling).value_or(PairTable::kNoToken);
  }
  for (const Merge& merge : merges) merged_.push_back(merge.merged);
  for (const u32 left : byte_ids_) {
    for (const u32 right : byte_ids_) byte_ranks_.push_back(rank_of(left, right));
  }
}

bool Model::has_every_byte() const {
  return std::ranges::count(byte_ids_, PairTable::kNoToken) == 0;
}

std::optional<u32> Model::whole_token(std::string_view word) const {
  if (word.size() > vocabulary_.longest_token()) return std::nullopt;
  std::string spelling;
  for (const char byte : word) append_spelling(byte, spelling);
  return vocabulary_.find(spelling);
}

}  // namespace corpuscat::bpe
