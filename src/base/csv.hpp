#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace corpuscat {

/// Reads CSV piece by piece, as spreadsheets and Python's `csv` write it: a field in double quotes
/// may hold separators, line ends and doubled quotes. Empty lines are skipped.
class CsvReader {
 public:
  /// Takes a record's fields, and the line on which it began.
  using Visitor = std::function<void(const std::vector<std::string>&, u64)>;

  /// `path` is for errors, and `line` is the number of the first line that will be fed.
  CsvReader(std::string path, char separator, Visitor visit, u64 line = 1)
      : path_(std::move(path)),
        separator_(separator),
        visit_(std::move(visit)),
        line_(line),
        first_line_(line) {}

  /// Throws DataError for a record of more than 16 MiB.
  void feed(std::string_view text);
  /// Throws DataError if a quote is still open.
  void finish();

 private:
  enum class State : u8 { kFieldStart, kPlain, kQuoted, kAfterQuote };

  void end_record();

  std::string path_;
  char separator_;
  Visitor visit_;
  std::vector<std::string> fields_{1};
  State state_ = State::kFieldStart;
  u64 line_;
  u64 first_line_;
  u64 record_bytes_ = 0;
};

}  // namespace corpuscat
