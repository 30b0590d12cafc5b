#pragma once

#include <string>
#include <string_view>

#include "base/types.hpp"

namespace corpuscat {

/// Checks JSON and copies it in the spelling of Python's `json.dump`, without building a tree.
/// Runs of input that are already spelled that way are copied whole.
class JsonCopier {
 public:
  /// This is thrown if the input ends inside a value. The caller may try again with more input.
  struct Incomplete {};
  struct SyntaxError {
    const char* cause;
  };

  /// A zero byte must follow `input`.
  JsonCopier(std::string_view input, std::string& output)
      : start_(input.data()),
        end_(start_ + input.size()),
        at_(start_),
        uncopied_(start_),
        output_(output) {}

  u64 consumed() const { return static_cast<u64>(at_ - start_); }
  /// Brings the output up to date, and returns its size.
  u64 flush();

  /// Returns the next character that is not blank.
  char peek() { return static_cast<u8>(*at_) > ' ' ? *at_ : peek_past_blanks(); }
  void expect(char mark, const char* cause);
  /// Returns whether another item comes before `close`. Call it after a bracket or an item.
  bool has_next(char close, bool is_first);
  /// Reads a key and its colon. Returns the key as the input spells it.
  std::string_view key();
  std::string_view string();
  void value(u64 depth = 0);

 private:
  [[noreturn]] void fail(const char* cause) const;
  char peek_past_blanks();
  void replace(u64 count, std::string_view text);
  void space_after_mark();
  void escape();
  void non_ascii();
  void number();
  void digits();
  void word(std::string_view text);

  const char* start_;
  const char* end_;
  const char* at_;
  const char* uncopied_;
  std::string& output_;
};

}  // namespace corpuscat
