#pragma once

#include <array>
#include <span>

#include "tokenizer/bpe/split.hpp"

// The loops that Highway compiles for each instruction set, and chooses among at run time.
namespace corpuscat::bpe {

/// Consecutive words. Word `i` runs from `bounds[i]` to `bounds[i + 1]`.
struct Words {
  static constexpr u64 kEnough = 256;
  static constexpr u64 kMost = kEnough + 64;
  u64 count = 0;
  std::array<const char*, kMost + 1> bounds;
};

/// Finds the first words of a stretch that is not empty: all of them, or at least `kEnough`.
void find_words(Pattern pattern, const Stretch& stretch, Words& words);

using BytePair = std::array<char, 2>;

/// Returns the first place from `at` on where one of `pairs` stands. It may stop early within the
/// last 65 bytes before `end`, which the caller must search itself.
const char* skip_to_pair(std::span<const BytePair> pairs, const char* at, const char* end);

}  // namespace corpuscat::bpe
