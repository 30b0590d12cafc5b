#include "tokenizer/bpe/encoder.hpp"

#include "tokenizer/bpe/limits.hpp"
#include "tokenizer/bpe/nfc.hpp"
#include "tokenizer/bpe/word_cache.hpp"
#include "tokenizer/id_buffer.hpp"

namespace corpuscat::bpe {
namespace {

class NativeEncoder final : public Encoder {
 public:
  explicit NativeEncoder(const Definition& definition)
      : definition_(definition), cache_(definition.model) {}

  std::span<const Encoded> encode(std::span<const std::string_view> texts) override {
    ids_.clear();
    results_.assign(texts.size(), {});
    bounds_.assign(1, 0);
    for (u64 i = 0; i < texts.size(); ++i) {
      try {
        encode_text(texts[i]);
      } catch (const Refusal& refusal) {
        results_[i].refusal = refusal.reason;
        ids_.resize(bounds_.back());
      }
      bounds_.push_back(ids_.size());
    }
    for (u64 i = 0; i < texts.size(); ++i)
      results_[i].ids = {ids_.data() + bounds_[i], ids_.data() + bounds_[i + 1]};
    return results_;
  }

 private:
  void encode_text(std::string_view text) {
    std::string storage;
    around_added_tokens(definition_.raw_tokens, text, [&](std::string_view raw) {
      const std::string_view normalized = definition_.applies_nfc ? to_nfc(raw, storage) : raw;
      const char* readable_end = end_of(normalized.data() == raw.data() ? text : normalized);
      around_added_tokens(definition_.normalized_tokens, normalized, [&](std::string_view plain) {
        encode_stretch({plain.data(), end_of(plain), readable_end});
      });
    });
  }

  /// Appends the ids of the added tokens in `text`, and calls `encode_rest` for the text around
  /// them.
  void around_added_tokens(const AddedTokenFinder& finder, std::string_view text,
                           const auto& encode_rest) {
    while (const auto match = finder.find(text)) {
      encode_rest({text.data(), match->begin});
      *ids_.room_for(1) = match->id;
      ids_.resize(ids_.size() + 1);
      text = {match->end, end_of(text)};
    }
    encode_rest(text);
  }

  void encode_stretch(Stretch stretch) {
    while (stretch.begin != stretch.end) {
      find_words(definition_.pattern, stretch, words_);
      u32* out = ids_.room_for(words_.bytes() + WordCache::kSlack);
      ids_.resize(cache_.encode(words_, stretch.readable_end, out) - ids_.data());
      stretch.begin += words_.bytes();
    }
  }

  static const char* end_of(std::string_view text) { return text.data() + text.size(); }

  const Definition& definition_;
  WordCache cache_;
  Words words_;
  IdBuffer ids_;
  std::vector<u64> bounds_;  ///< The ids of text `i` start at `bounds_[i]`.
  std::vector<Encoded> results_;
};

}  // namespace

std::unique_ptr<Encoder> make_encoder(const Definition& definition) {
  return std::make_unique<NativeEncoder>(definition);
}

}  // namespace corpuscat::bpe
