#include "formats/detail/json_copier.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace corpuscat {
namespace {

constexpr auto kIsPlain = [] {
  std::array<bool, 256> table{};
  for (u64 c = ' '; c < 0x7f; ++c) table[c] = c != '"' && c != '\\';
  return table;
}();

std::string escaped(u32 unit) {
  std::string text = "\\u";
  for (int shift = 12; shift >= 0; shift -= 4) text += "0123456789abcdef"[unit >> shift & 15];
  return text;
}

}  // namespace

void JsonCopier::fail(const char* cause) const {
  if (at_ >= end_) throw Incomplete();
  throw SyntaxError{cause};
}

u64 JsonCopier::flush() {
  output_.append(uncopied_, at_ - uncopied_);
  uncopied_ = at_;
  return output_.size();
}

void JsonCopier::replace(u64 count, std::string_view text) {
  flush();
  output_ += text;
  uncopied_ = at_ += count;
}

char JsonCopier::peek_past_blanks() {
  flush();
  while (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t') ++at_;
  uncopied_ = at_;
  return *at_;
}

void JsonCopier::expect(char mark, const char* cause) {
  if (peek() != mark) fail(cause);
  ++at_;
}

void JsonCopier::space_after_mark() {
  if (*at_ == ' ') {
    ++at_;
  } else {
    replace(0, " ");
  }
}

bool JsonCopier::has_next(char close, bool is_first) {
  if (peek() == close) return ++at_, false;
  if (is_first) return at_ == end_ ? throw Incomplete() : true;
  expect(',', "expected a comma or a closing bracket");
  space_after_mark();
  return true;
}

std::string_view JsonCopier::key() {
  const std::string_view name = string();
  expect(':', "expected a colon");
  space_after_mark();
  return name;
}

std::string_view JsonCopier::string() {
  expect('"', "expected a string");
  const char* first = at_;
  while (true) {
    const char* next = at_;
    while (kIsPlain[static_cast<u8>(*next)]) ++next;
    at_ = next;
    if (*at_ == '"') return {first, at_++};
    if (static_cast<u8>(*at_) < ' ') fail("a control character in a string");
    *at_ == '\\' ? escape() : non_ascii();
  }
}

void JsonCopier::escape() {
  ++at_;
  if (*at_ == '/') return --at_, replace(2, "/");
  if (*at_ == '\0' || std::string_view("\"\\bfnrtu").find(*at_) == std::string_view::npos)
    fail("an unknown escape");
  for (int left = *at_++ == 'u' ? 4 : 0; left > 0; --left, ++at_) {
    if (std::isxdigit(static_cast<u8>(*at_)) == 0) fail("\\u needs four hex digits");
  }
}

void JsonCopier::non_ascii() {
  const char* stop = std::find_if(at_ + 1, end_, [](u8 byte) { return byte < 0x80; });
  if (stop == end_) throw Incomplete();
  const std::string_view run(at_, stop);
  if (!is_utf8(run)) fail("the text is not UTF-8");
  std::string spelled;
  for (const char16_t unit : utf8::utf8to16(run)) spelled += escaped(unit);
  replace(run.size(), spelled);
}

void JsonCopier::digits() {
  if (*at_ < '0' || *at_ > '9') fail("expected a value");
  while (*at_ >= '0' && *at_ <= '9') ++at_;
}

void JsonCopier::number() {
  if (*at_ == '-') ++at_;
  *at_ == '0' ? void(++at_) : digits();
  if (*at_ == '.') ++at_, digits();
  if (*at_ == 'e' || *at_ == 'E') at_ += at_[1] == '+' || at_[1] == '-' ? 2 : 1, digits();
  if (at_ == end_) throw Incomplete();
}

void JsonCopier::word(std::string_view text) {
  for (const char letter : text) {
    if (*at_ != letter) fail("expected a value");
    ++at_;
  }
}

void JsonCopier::value(u64 depth) {
  if (depth > 64) fail("nested too deeply");
  switch (peek()) {
    case '"':
      return void(string());
    case '{':
      ++at_;
      for (bool is_first = true; has_next('}', is_first); is_first = false) key(), value(depth + 1);
      return;
    case '[':
      ++at_;
      for (bool is_first = true; has_next(']', is_first); is_first = false) value(depth + 1);
      return;
    case 'n':
      return word("null");
    case 't':
      return word("true");
    case 'f':
      return word("false");
    default:
      return number();
  }
}

}  // namespace corpuscat
