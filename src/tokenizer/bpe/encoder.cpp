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
    const auto encode_raw = [&](std::string_view raw) {
      const std::string_view normalized = definition_.applies_nfc ? to_nfc(raw, storage) : raw;
      encode_normalized(normalized, end_of(normalized.data() == raw.data() ? text : normalized));
    };
    cut_at_added_tokens(definition_.raw_tokens, text, encode_raw, [&](u32 id) {
      *ids_.room_for(1) = id;
      ids_.resize(ids_.size() + 1);
    });
  }

  void encode_normalized(std::string_view text, const char* readable_end) {
    u32* out = ids_.room_for(text.size() + WordCache::kSlack);
    const auto encode_plain = [&](std::string_view plain) {
      Stretch rest{plain.data(), end_of(plain), readable_end};
      for (; rest.begin != rest.end; rest.begin += words_.bytes()) {
        find_words(definition_.pattern, rest, words_);
        out = cache_.encode(words_, readable_end, out);
      }
    };
    cut_at_added_tokens(definition_.normalized_tokens, text, encode_plain,
                        [&](u32 id) { *out++ = id; });
    ids_.resize(cache_.close_gaps(out) - ids_.data());
  }

  /// Calls `on_token` for each added token in `text`, and `on_text` for the text around them.
  static void cut_at_added_tokens(const AddedTokenFinder& finder, std::string_view text,
                                  const auto& on_text, const auto& on_token) {
    while (const auto match = finder.find(text)) {
      on_text({text.data(), match->begin});
      on_token(match->id);
      text = {match->end, end_of(text)};
    }
    on_text(text);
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
