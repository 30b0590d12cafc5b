#pragma once

#include <span>
#include <string_view>

#include "recipe/recipe.hpp"

namespace corpuscat {

inline constexpr u64 kMostSamples = u64{1} << 40;
inline constexpr u64 kMostTokens = u64{1} << 60;

/// A single value that a recipe or a flag can set. The flag is the key, with '-' for '_'.
struct Setting {
  const char* key;
  const char* value_name;  ///< This is null for a switch.
  const char* help;        ///< This is null if the flag is listed under another heading.

  /// Throws BadValue.
  void (*apply)(Recipe& recipe, std::string_view text);
};

std::span<const Setting> settings();

/// Throws BadValue.
Packing parse_packing(std::string_view text);

/// These set the field of one of `kTokenizerKeys` or `kLayoutKeys`. They throw BadValue.
void set_tokenizer_field(DeclaredTokenizer& tokenizer, std::string_view key, std::string_view text);
void set_layout_field(Layout& layout, std::string_view key, std::string_view text);

}  // namespace corpuscat
