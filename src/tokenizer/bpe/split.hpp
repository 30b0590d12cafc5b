#pragma once

#include <string_view>

#include "tokenizer/bpe/unicode.hpp"

// Cuts text into the words that the split patterns match, without a regex engine.
namespace corpuscat::bpe {

/// The split patterns. definition.cpp has their regular expressions.
enum class Pattern : u8 {
  kGpt2,
  kDigitsThenGpt2,  ///< Each digit is cut out before GPT-2's pattern sees the text.
  kLlama3,
  kQwen,  ///< This is Llama 3's, with single digits.
  kO200k,
  kTekken,  ///< This is o200k's, with single digits and without contractions.
};

constexpr bool is_like_gpt2(Pattern pattern) { return pattern <= Pattern::kDigitsThenGpt2; }
constexpr bool cuts_at_case(Pattern pattern) { return pattern >= Pattern::kO200k; }
constexpr bool groups_digits(Pattern pattern) {
  return pattern == Pattern::kLlama3 || pattern == Pattern::kO200k;
}

/// A stretch of text without added tokens. The patterns see nothing outside it.
struct Stretch {
  const char* begin = nullptr;
  const char* end = nullptr;
  const char* readable_end = nullptr;  ///< Wide loads may read up to here.
};

/// Returns the size of the contraction, such as 's or 'll, that starts with the apostrophe at `at`.
/// Returns zero if there is none.
inline u64 contraction_size(const char* at, const char* end, bool any_case) {
  const auto letter = [&](int i) { return end - at > i ? at[i] | (any_case ? 0x20 : 0) : 0; };
  const int first = letter(1);
  if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
  if (first == 'r' || first == 'v') return letter(2) == 'e' ? 3 : 0;
  if (first == 'l') return letter(2) == 'l' ? 3 : 0;
  constexpr std::string_view kWithLongS = "'\xc5\xbf";  // U+017F folds to "s".
  return any_case && std::string_view(at, end).starts_with(kWithLongS) ? 3 : 0;
}

/// Returns the end of the word that starts at `at`, in a stretch that goes on to `end`. This works
/// a character at a time, on any text.
template <Pattern kPattern>
const char* word_end(Unicode unicode, const char* at, const char* end);

}  // namespace corpuscat::bpe
