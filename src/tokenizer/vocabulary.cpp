#include "tokenizer/vocabulary.hpp"

#include <algorithm>
#include <bit>

#include "base/memory.hpp"
#include "tokenizer/mix.hpp"

namespace corpuscat {

Vocabulary::Vocabulary(u64 capacity)
    : slots_(read_buffer<Slot>(std::bit_ceil(capacity + capacity / 2 + 1))) {
  std::ranges::fill(slots_.span(), Slot{});
}

u64 Vocabulary::probe(std::string_view token, u64 hash) const {
  for (u64 index = hash;; ++index) {
    index &= slots_.size() - 1;
    const Slot& slot = slots_[index];
    if (slot.size == kUnused) return index;
    if (slot.tag == hash >> 32 && std::string_view(&spellings_[slot.offset], slot.size) == token)
      return index;
  }
}

bool Vocabulary::add(std::string_view token, u32 id) {
  const u64 hash = mix_bytes(token);
  Slot& slot = slots_[probe(token, hash)];
  if (slot.size != kUnused) return false;
  slot = {static_cast<u32>(hash >> 32), id, static_cast<u32>(spellings_.size()),
          static_cast<u32>(token.size())};
  spellings_ += token;
  ++size_;
  id_limit_ = most(id_limit_, u64{id} + 1);
  longest_token_ = most(longest_token_, token.size());
  return true;
}

std::optional<u32> Vocabulary::find(std::string_view token) const {
  const Slot& slot = slots_[probe(token, mix_bytes(token))];
  if (slot.size == kUnused) return std::nullopt;
  return slot.id;
}

void Vocabulary::prefetch(std::string_view token) const {
  __builtin_prefetch(&slots_[mix_bytes(token) & (slots_.size() - 1)]);
}

}  // namespace corpuscat
