#include "tokenizer/bpe/word_cache.hpp"

#include <bit>
#include <cstring>

#include "base/memory.hpp"
#include "tokenizer/bpe/limits.hpp"
#include "tokenizer/mix.hpp"

namespace corpuscat::bpe {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr u64 kBuckets = u64{1} << 18;
constexpr u64 kRingBytes = u64{16} << 20;
constexpr u64 kLongestInKey = 15;
constexpr u64 kLongestCached = 1024;
constexpr u64 kIdsInSlot = 4;
constexpr u64 kInRing = 0xff;
constexpr int kLastByte = 56;
constexpr u64 kBeforeLastByte = (u64{1} << kLastByte) - 1;

/// For each size, this has the masks that keep so many of 16 bytes.
constexpr auto kKeyMasks = [] {
  std::array<std::array<u64, 2>, kLongestInKey + 1> masks{};
  for (u64 size = 0; size <= kLongestInKey; ++size) {
    for (u64 i = 0; i < size; ++i) masks[size][i / 8] |= u64{0xff} << i % 8 * 8;
  }
  return masks;
}();

u32* write_slot_ids(u64 low, u64 high, u32* out) {
  const u64 last_two = high & kBeforeLastByte;
  std::memcpy(out, &low, 8);
  std::memcpy(out + 2, &last_two, 8);
  return out + (high >> kLastByte);
}

}  // namespace

WordCache::WordCache(const Model& model)
    : model_(model), buckets_(read_buffer<Bucket>(kBuckets)), ring_(read_buffer<char>(kRingBytes)) {
  std::memset(buckets_.data(), 0, buckets_.span().size_bytes());
}

inline WordCache::Key WordCache::key_of(std::string_view word, const char* readable_end) {
  const u64 size = word.size();
  if (size > kLongestInKey) [[unlikely]]
    return {mix_bytes(word), size | ~kBeforeLastByte};
  std::array<u64, 2> bytes{};
  if (readable_end - word.data() >= 16) [[likely]] {
    return {load_unaligned<u64>(word.data()) & kKeyMasks[size][0],
            (load_unaligned<u64>(word.data() + 8) & kKeyMasks[size][1]) | size << kLastByte};
  }
  std::memcpy(bytes.data(), word.data(), size);
  return {bytes[0], bytes[1] | size << kLastByte};
}

u32* WordCache::encode(const Words& words, const char* readable_end, u32* out) {
  const u64 count = words.count;
  const auto word = [&](u64 i) { return std::string_view(words.bounds[i], words.bounds[i + 1]); };
  // The first pass asks for all buckets, so that the second seldom waits for memory.
  std::array<Key, Words::kMost> keys;
  std::array<Bucket*, Words::kMost> buckets;
  Bucket* const table = buckets_.data();
  for (u64 i = 0; i < count; ++i) {
    const Key key = key_of(word(i), readable_end);
    keys[i] = key;
    buckets[i] = &table[mix_pair(key.low, key.high) % kBuckets];
    __builtin_prefetch(buckets[i]);
  }
  for (u64 i = 0; i < count; ++i) {
    const Slot& slot = buckets[i]->front();
    if (slot.key == keys[i] && slot.high >> kLastByte != kInRing) [[likely]] {
      out = write_slot_ids(slot.low, slot.high, out);
    } else {
      out = encode_slowly(word(i), keys[i], *buckets[i], out);
    }
  }
  return out;
}

[[gnu::noinline]] u32* WordCache::encode_slowly(std::string_view word, const Key& key,
                                                Bucket& bucket, u32* out) {
  if (word.size() > kLongestWord) throw Refusal(kWordTooLong);
  if (word.size() > kLongestCached) return out + model_.encode(word, out);
  // After this, the first slot has the word, or is the one to give up.
  if (bucket[0].key != key) std::swap(bucket[0], bucket[1]);
  if (bucket[0].key == key) {
    if (u32* end = recall(bucket[0], word, out)) return end;
  }
  const u64 count = model_.encode(word, out);
  bucket[0] = remember(key, word, {out, count});
  return out + count;
}

/// Returns null if the record was overwritten, or is that of another word with the same hash.
inline u32* WordCache::recall(const Slot& slot, std::string_view word, u32* out) const {
  if (slot.high >> kLastByte != kInRing) return write_slot_ids(slot.low, slot.high, out);
  if (ring_end_ - slot.low > kRingBytes) return nullptr;
  const char* record = &ring_[slot.low % kRingBytes];
  const u64 count = slot.high & kBeforeLastByte;
  if (word.size() > kLongestInKey && word != std::string_view(record + 4 * count, word.size()))
    return nullptr;
  std::memcpy(out, record, 4 * count);
  return out + count;
}

/// A record has the ids, and then the word if the key does not.
inline WordCache::Slot WordCache::remember(const Key& key, std::string_view word,
                                           std::span<const u32> ids) {
  const bool is_in_key = word.size() <= kLongestInKey;
  if (is_in_key && ids.size() <= kIdsInSlot) {
    const auto id = [&](u64 i) { return i < ids.size() ? u64{ids[i]} : 0; };
    return {key, id(0) | id(1) << 32, id(2) | id(3) << 32 | ids.size() << kLastByte};
  }
  const u64 size = ids.size_bytes() + (is_in_key ? 0 : word.size());
  const u64 room = kRingBytes - ring_end_ % kRingBytes;
  const u64 position = ring_end_ + (size > room ? room : 0);
  ring_end_ = position + size;
  char* record = &ring_[position % kRingBytes];
  std::memcpy(record, ids.data(), ids.size_bytes());
  if (!is_in_key) std::memcpy(record + ids.size_bytes(), word.data(), word.size());
  return {key, position, ids.size() | kInRing << kLastByte};
}

}  // namespace corpuscat::bpe
