#pragma once

#include <string>
#include <string_view>

// Tells JSON Lines from the text files that get the same name. Parsing every line would cost far
// more than finding the lines does, so lines are judged by their ends. The first is parsed if that
// leaves a doubt.
namespace corpuscat {

/// Returns whether a JSON value can begin and end with these characters.
inline bool can_be_json(char first, char last) {
  switch (first) {
    case '{':
      return last == '}';
    case '[':
      return last == ']';
    case '"':
      return last == '"';
    case 't':
    case 'f':
      return last == 'e';
    case 'n':
      return last == 'l';
    default:
      return (first == '-' || (first >= '0' && first <= '9')) && last >= '0' && last <= '9';
  }
}

/// Throws DataError, saying what the file is instead, unless its first line is one JSON value.
/// `start` is the file's first bytes, and `is_whole` says that it has no others.
void check_first_line(const std::string& path, std::string_view start, bool is_whole);

/// Returns whether a file begins as `json.dump` writes a list of documents. That is no JSON Lines
/// if it runs over several lines, and is hardly meant as one document if it fills the only line.
bool begins_with_list(std::string_view start);
[[noreturn]] void refuse_array(const std::string& path);

}  // namespace corpuscat
