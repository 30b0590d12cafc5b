#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <utility>

namespace corpuscat {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string with_commas(u64 value) {
  std::string digits = std::to_string(value);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string fixed(double value, int digits) {
  return cat(std::fixed, std::setprecision(digits), value);
}

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  const auto width_of = [](std::string_view cell) -> size_t {  // This counts UTF-8's characters.
    return std::ranges::count_if(cell, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text = "\n";
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - width_of(row[i]), ' ');
      text += i == 0 ? row[i] + gap : cat("  ", gap, row[i]);
    }
    text += '\n';
  }
  return text;
}

std::string rounded(double value) {
  u64 power = 0;
  for (; value >= 999.5 && power < 6; value /= 1000) ++power;
  return cat(std::setprecision(3), value,
             std::string_view(" kMGTPE").substr(power, power == 0 ? 0 : 1));
}

std::string counted(u64 value, std::string_view noun) {
  return cat(with_commas(value), " ", noun, value == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  for (const char letter : text) {
    const auto code = static_cast<u8>(letter);
    if (code >= 0x20 && code != 0x7f) {
      out += letter;
    } else {
      out += {'\\', 'x', kHex[code >> 4], kHex[code & 15]};
    }
  }
  return out;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string float_repr(double value) {
  const double size = std::abs(value);
  const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 64> buffer{};
  const auto result =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), value,
                    is_fixed ? std::chars_format::fixed : std::chars_format::scientific);
  std::string text(buffer.data(), result.ptr);
  if (is_fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<u8>(c)) != 0 ||
           std::string_view("_-+./,:=@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string out = "'";
  for (const char letter : text) out += letter == '\'' ? "'\\''" : std::string(1, letter);
  return out + "'";
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  word = word.substr(0, 64);
  const std::string* best = nullptr;
  size_t best_distance = std::max<size_t>(3, word.size() * 2 / 3 + 1);
  for (const auto& candidate : known) {
    const size_t distance = edit_distance(word, candidate);
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  return best == nullptr ? "" : cat(" (did you mean '", *best, "'?)");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<u8>(letter)));
  return lower;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool ends_in(std::string_view text, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings,
                             [&](std::string_view ending) { return text.ends_with(ending); });
}

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  bool is_in_word = false;
  for (const char letter : lower_case(name)) {
    const bool was_in_word = std::exchange(is_in_word, letter >= 'a' && letter <= 'z');
    if (is_in_word) (was_in_word ? words.back() : words.emplace_back()) += letter;
  }
  return words;
}

std::string word_among(std::string_view name, std::initializer_list<std::string_view> wanted) {
  for (const std::string& word : words_in(name)) {
    if (is_one_of(word, wanted)) return word;
  }
  return "";
}

}  // namespace corpuscat
