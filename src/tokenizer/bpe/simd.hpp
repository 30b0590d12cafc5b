#pragma once

#include <array>
#include <span>

#include "tokenizer/bpe/split.hpp"

// The loops that Highway compiles for each instruction set, and chooses among at run time.
namespace corpuscat::bpe {

/// Consecutive words. Word `i` runs from `bounds[i]` to `bounds[i + 1]`, counted from `begin`.
struct Words {
  static constexpr u64 kEnough = 1024;
  static constexpr u64 kMost = kEnough + 64;

  std::string_view operator[](u64 i) const {
    return {begin + bounds[i], bounds[i + 1] - bounds[i]};
  }
  u64 bytes() const { return bounds[count]; }

  const char* begin = nullptr;
  u64 count = 0;
  std::array<u64, kMost + 1> bounds{};
};

/// Finds the first words of a stretch that is not empty: all of them, or at least `kEnough`.
void find_words(Pattern pattern, const Stretch& stretch, Words& words);

using BytePair = std::array<char, 2>;

inline constexpr int kWidestVector = 64;

/// Returns the first place from `at` on where one of `pairs` stands. It may stop early within the
/// last `kWidestVector` bytes before `end`, which the caller must search itself.
const char* skip_to_pair(std::span<const BytePair> pairs, const char* at, const char* end);

}  // namespace corpuscat::bpe
