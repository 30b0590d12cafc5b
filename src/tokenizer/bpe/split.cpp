#include "tokenizer/bpe/split.hpp"

namespace corpuscat::bpe {
namespace {

using enum CharClass;

/// A set of classes, with one bit for each.
using Classes = u32;

template <class... Members>
constexpr Classes set_of(Members... members) {
  return ((1U << static_cast<u32>(members)) | ...);
}

constexpr Classes kLetters = set_of(kUpper, kLower, kUncased);
constexpr Classes kSpaces = set_of(kBlank, kNewline);
constexpr Classes kSymbols = set_of(kOther, kMark, kNewerNumber);
constexpr Classes kPrefixes = kSymbols | set_of(kBlank);
constexpr Classes kCaseless = set_of(kUncased, kMark);

/// Matches the alternatives of the patterns. Each function returns the end of its match.
class WordMatcher {
 public:
  WordMatcher(Unicode unicode, const char* end) : unicode_(unicode), end_(end) {}

  const char* gpt2(const char* at, bool digits_are_cut) const {
    const Classes cut = digits_are_cut ? set_of(kNumber, kNewerNumber) : 0;
    if (const char* end = contraction(at, false); end != at) return end;
    const Step body = step(*at == ' ' ? at + 1 : at);
    if (body.is(kLetters)) return skip(body.next, kLetters);
    if (body.is(cut)) return *at == ' ' ? at + 1 : body.next;
    if (body.is(set_of(kNumber))) return skip(body.next, set_of(kNumber));
    if (body.is(kSymbols)) return skip(body.next, kSymbols & ~cut);
    const char* end = skip(at, kSpaces);
    return step(end).is(cut) ? end : without_last_space(at, end);
  }

  const char* llama3(const char* at, int most_digits) const {
    if (const char* end = contraction(at, true); end != at) return end;
    const Step first = step(at);
    const Step body = first.is(kPrefixes) ? step(first.next) : first;
    if (body.is(kLetters)) return skip(body.next, kLetters);
    return not_letters(at, most_digits, false);
  }

  const char* o200k(const char* at, int most_digits, bool has_contractions) const {
    const Step first = step(at);
    const char* body = first.is(kPrefixes) ? first.next : at;
    // The pattern first wants capitals and then at least one small letter. A caseless character
    // passes for either, so the regex engine backs up to the last one if no small letter follows.
    const char* after_caseless = first.is(set_of(kMark)) ? first.next : nullptr;
    const char* end = body;
    Step next = step(end);
    for (; next.is(kCaseless | set_of(kUpper)); next = step(end)) {
      end = next.next;
      if (next.is(kCaseless)) after_caseless = end;
    }
    if (next.is(set_of(kLower))) {
      end = skip(next.next, kCaseless | set_of(kLower));
    } else if (after_caseless != nullptr) {
      end = after_caseless;
    } else if (end == body) {
      return not_letters(at, most_digits, true);
    }
    return has_contractions ? contraction(end, true) : end;
  }

 private:
  /// One character. At the end of the text, it is in no class.
  struct Step {
    Classes own = 0;
    const char* next = nullptr;
    bool is(Classes classes) const { return (own & classes) != 0; }
  };

  [[gnu::always_inline]] Step step(const char* at) const {
    if (at == end_) return {0, at};
    const Character character = character_at(at);
    return {set_of(unicode_.class_of(character.code)), at + character.size};
  }

  [[gnu::always_inline]] const char* skip(const char* at, Classes classes) const {
    for (Step next = step(at); next.is(classes); next = step(at)) at = next.next;
    return at;
  }

  const char* contraction(const char* at, bool any_case) const {
    return at != end_ && *at == '\'' ? at + contraction_size(at, end_, any_case) : at;
  }

  /// Matches `\s+(?!\S)|\s+`, given the whole run of white space.
  const char* without_last_space(const char* at, const char* end) const {
    if (end == end_) return end;
    const char* last = previous_character(end);
    return last == at ? end : last;
  }

  /// Matches the alternatives that Llama 3 and o200k have for digits, symbols and white space.
  const char* not_letters(const char* at, int most_digits, bool takes_slashes) const {
    if (step(at).is(set_of(kNumber))) {
      for (int i = 0; i < most_digits && step(at).is(set_of(kNumber)); ++i) at = step(at).next;
      return at;
    }
    if (const Step body = step(*at == ' ' ? at + 1 : at); body.is(kSymbols)) {
      const char* end = skip(body.next, kSymbols);
      while (end != end_ && (is_newline(*end) || (takes_slashes && *end == '/'))) ++end;
      return end;
    }
    const char* end = skip(at, kSpaces);
    for (const char* line = end; line != at; --line) {
      if (is_newline(line[-1])) return line;
    }
    return without_last_space(at, end);
  }

  static bool is_newline(char byte) { return byte == '\n' || byte == '\r'; }

  Unicode unicode_;
  const char* end_;
};

}  // namespace

template <Pattern kPattern>
const char* word_end(Unicode unicode, const char* at, const char* end) {
  const WordMatcher matcher(unicode, end);
  const int most_digits = groups_digits(kPattern) ? 3 : 1;
  if (is_like_gpt2(kPattern)) return matcher.gpt2(at, kPattern == Pattern::kDigitsThenGpt2);
  if (cuts_at_case(kPattern)) return matcher.o200k(at, most_digits, kPattern == Pattern::kO200k);
  return matcher.llama3(at, most_digits);
}

template const char* word_end<Pattern::kGpt2>(Unicode, const char*, const char*);
template const char* word_end<Pattern::kDigitsThenGpt2>(Unicode, const char*, const char*);
template const char* word_end<Pattern::kLlama3>(Unicode, const char*, const char*);
template const char* word_end<Pattern::kQwen>(Unicode, const char*, const char*);
template const char* word_end<Pattern::kO200k>(Unicode, const char*, const char*);
template const char* word_end<Pattern::kTekken>(Unicode, const char*, const char*);

}  // namespace corpuscat::bpe
