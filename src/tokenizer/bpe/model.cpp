#include "tokenizer/bpe/model.hpp"

#include <algorithm>
#include <bit>
#include <string>

namespace corpuscat::bpe {
namespace {

constexpr int kIdBits = 21;
constexpr int kRankBits = 22;
constexpr u64 kUnusedPair = ~u64{0};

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

u64 pair_of(u32 left, u32 right) { return u64{left} << kIdBits | right; }

}  // namespace

Model::Model(Vocabulary vocabulary, std::span<const Merge> merges, bool ignores_merges)
    : vocabulary_(std::move(vocabulary)),
      ignores_merges_(ignores_merges),
      pairs_(std::bit_ceil(2 * merges.size() + 1), kUnusedPair) {
  for (u32 byte = 0; byte < 256; ++byte) {
    std::string spelling;
    append_spelling(byte, spelling);
    byte_ids_[byte] = vocabulary_.find(spelling).value_or(kNoToken);
  }
  // A pair that is listed twice has its later rank, as in the package.
  for (const Merge& merge : merges) {
    const u64 pair = pair_of(merge.left, merge.right);
    pairs_[pair_slot(pair)] = pair << kRankBits | merged_.size();
    merged_.push_back(merge.merged);
  }
}

bool Model::has_every_byte() const { return std::ranges::count(byte_ids_, kNoToken) == 0; }

inline u64 Model::pair_slot(u64 pair) const {
  for (u64 index = pair * 0x9e3779b97f4a7c15 >> 40;; ++index) {
    index &= pairs_.size() - 1;
    if (pairs_[index] >> kRankBits == pair || pairs_[index] == kUnusedPair) return index;
  }
}

inline u32 Model::rank_of(u32 left, u32 right) const {
  return pairs_[pair_slot(pair_of(left, right))] & kNoRank;
}

std::optional<u32> Model::whole_token(std::string_view word) const {
  if (word.size() > vocabulary_.longest_token()) return std::nullopt;
  std::string spelling;
  for (const char byte : word) append_spelling(byte, spelling);
  return vocabulary_.find(spelling);
}

u64 Model::encode(std::string_view word, u32* out) const {
  if (const auto id = ignores_merges_ ? whole_token(word) : std::nullopt) {
    out[0] = *id;
    return 1;
  }
  u64 count = 0;
  for (const char byte : word) {
    out[count] = byte_ids_[static_cast<u8>(byte)];
    count += out[count] != kNoToken ? 1 : 0;
  }
  if (count < 2) return count;
  return count <= kShortWord ? merge_short(out, count) : merge_long(out, count);
}

// Both ways of merging keep the tokens in a linked list, and give each a key: the rank of its pair
// with the next token, and then its place. The least key is the next merge.

/// Searches all keys for each merge.
u64 Model::merge_short(u32* ids, u64 count) const {
  constexpr u32 kNoKey = kNoRank << 8;
  std::array<u32, kShortWord> keys;
  std::array<u8, kShortWord + 1> next;
  std::array<u8, kShortWord + 1> previous;
  for (u32 i = 0; i < count; ++i) {
    keys[i] = i + 1 < count ? rank_of(ids[i], ids[i + 1]) << 8 | i : kNoKey;
    next[i] = i + 1;
    previous[i + 1] = i;
  }
  while (true) {
    u32 best = kNoKey;
    for (u64 i = 0; i + 1 < count; ++i) best = std::min(best, keys[i]);
    if (best == kNoKey) break;
    const u32 at = best & 0xff;
    const u32 gone = next[at];
    const u32 right = next[gone];
    ids[at] = merged_[best >> 8];
    next[at] = right;
    previous[right] = at;
    keys[gone] = kNoKey;
    keys[at] = right < count ? rank_of(ids[at], ids[right]) << 8 | at : kNoKey;
    if (at > 0) keys[previous[at]] = rank_of(ids[previous[at]], ids[at]) << 8 | previous[at];
  }
  u64 kept = 0;
  for (u64 at = 0; at < count; at = next[at]) ids[kept++] = ids[at];
  return kept;
}

/// Keeps the keys in a tournament tree, so a merge takes logarithmic time.
u64 Model::merge_long(u32* ids, u64 count) const {
  constexpr u64 kNoKey = u64{kNoRank} << 32;
  std::vector<u64> tree(2 * count);
  std::vector<u32> next(count);
  std::vector<u32> previous(count + 1);
  const auto key_of = [&](u32 at) {
    return next[at] < count ? u64{rank_of(ids[at], ids[next[at]])} << 32 | at : kNoKey;
  };
  const auto set_key = [&](u32 at, u64 key) {
    for (u64 node = count + at; node > 0; node /= 2) {
      tree[node] = key;
      key = std::min(key, tree[node ^ 1]);
    }
  };
  for (u32 i = 0; i < count; ++i) {
    next[i] = i + 1;
    previous[i + 1] = i;
    tree[count + i] = key_of(i);
  }
  for (u64 node = count - 1; node > 0; --node)
    tree[node] = std::min(tree[2 * node], tree[2 * node + 1]);

  while (tree[1] < kNoKey) {
    const auto at = static_cast<u32>(tree[1]);
    const u32 gone = next[at];
    ids[at] = merged_[tree[1] >> 32];
    next[at] = next[gone];
    previous[next[at]] = at;
    set_key(gone, kNoKey);
    set_key(at, key_of(at));
    if (at > 0) set_key(previous[at], key_of(previous[at]));
  }
  u64 kept = 0;
  for (u64 at = 0; at < count; at = next[at]) ids[kept++] = ids[at];
  return kept;
}

}  // namespace corpuscat::bpe
