#include "tokenizer/bpe/model.hpp"

#include <algorithm>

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

}  // namespace

std::string_view spell(std::string_view bytes, char* out) {
  char* end = out;
  for (const u8 byte : bytes) {
    const u32 code = kByteCharacters[byte];
    end[0] = static_cast<char>(code < 0x80 ? code : 0xc0 | code >> 6);
    end[1] = static_cast<char>(0x80 | (code & 0x3f));
    end += code < 0x80 ? 1 : 2;
  }
  return {out, end};
}

Model::Model(Vocabulary vocabulary, std::span<const Merge> merges, bool ignores_merges)
    : vocabulary_(std::move(vocabulary)), ignores_merges_(ignores_merges), pairs_(merges) {
  for (u32 byte = 0; byte < 256; ++byte) {
    const auto alone = static_cast<char>(byte);
    std::array<char, 2> spelling{};
    byte_ids_[byte] =
        vocabulary_.find(spell({&alone, 1}, spelling.data())).value_or(PairTable::kNoToken);
  }
  for (const Merge& merge : merges) merged_.push_back(merge.merged);
  for (const u32 left : byte_ids_) {
    for (const u32 right : byte_ids_) byte_ranks_.push_back(rank_of(left, right));
  }
}

bool Model::has_every_byte() const {
  return std::ranges::count(byte_ids_, PairTable::kNoToken) == 0;
}

}  // namespace corpuscat::bpe
