#include "base/csv.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {

void CsvReader::feed(std::string_view text) {
  constexpr u64 kLongestRecord = u64{16} << 20;
  for (const char letter : text) {
    if (++record_bytes_ > kLongestRecord)
      throw DataError(path_, cat("line ", first_line_), "a row is longer than the limit of 16 MiB");
    line_ += letter == '\n' ? 1 : 0;
    if (state_ == State::kQuoted) {
      if (letter == '"') {
        state_ = State::kAfterQuote;
      } else {
        fields_.back() += letter;
      }
    } else if (letter == '"' && state_ != State::kPlain) {
      if (state_ == State::kAfterQuote) fields_.back() += letter;
      state_ = State::kQuoted;
    } else if (letter == separator_) {
      fields_.emplace_back();
      state_ = State::kFieldStart;
    } else if (letter == '\n' || letter == '\r') {
      end_record();
    } else if (letter != ' ' || state_ != State::kFieldStart) {
      fields_.back() += letter;
      state_ = State::kPlain;
    }
  }
}

void CsvReader::finish() {
  if (state_ == State::kQuoted)
    throw DataError(path_, cat("line ", first_line_), "a quote is not closed");
  end_record();
}

void CsvReader::end_record() {
  if (fields_.size() > 1 || !fields_[0].empty()) visit_(fields_, first_line_);
  fields_.resize(1);
  fields_[0].clear();
  state_ = State::kFieldStart;
  first_line_ = line_;
  record_bytes_ = 0;
}

}  // namespace corpuscat
