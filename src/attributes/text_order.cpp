#include "attributes/text_order.hpp"

#include <cctype>
#include <chrono>

namespace corpuscat {
namespace {

/// Takes the parts of a time off the front of a text.
struct TimeScanner {
  std::string_view rest;
  bool has_failed = false;

  bool is_at_digit() const { return !rest.empty() && std::isdigit(static_cast<u8>(rest[0])) != 0; }
  bool accept(std::string_view letters) {
    if (rest.empty() || letters.find(rest[0]) == std::string_view::npos) return false;
    rest.remove_prefix(1);
    return true;
  }
  void expect(std::string_view letters) { has_failed = !accept(letters) || has_failed; }
  int number(int digits, int highest) {
    int value = 0;
    for (; digits > 0 && is_at_digit(); --digits, rest.remove_prefix(1))
      value = 10 * value + rest[0] - '0';
    has_failed = has_failed || digits > 0 || value > highest;
    return value;
  }
};

}  // namespace

OrderedText::OrderedText(std::string_view text) : text_(text) {
  if (text.size() < 10 || text[4] != '-') return;
  TimeScanner in{text};
  const std::chrono::year year(in.number(4, 9999));
  in.expect("-");
  const std::chrono::month month(in.number(2, 12));
  in.expect("-");
  const std::chrono::year_month_day date(year, month, std::chrono::day(in.number(2, 31)));
  if (in.has_failed || !date.ok()) return;
  i64 seconds = i64{86'400} * std::chrono::sys_days(date).time_since_epoch().count();
  i64 nanoseconds = 0;
  if (in.accept("T ")) {
    seconds += 3600 * in.number(2, 23);
    in.expect(":");
    seconds += 60 * in.number(2, 59);
    if (in.accept(":")) seconds += in.number(2, 60);
    for (i64 unit = in.accept(".") ? 1'000'000'000 : 0; unit != 0 && in.is_at_digit();)
      nanoseconds += (unit /= 10) * in.number(1, 9);
    if (const int sign = in.rest.starts_with('-') ? -1 : 1; !in.accept("Z") && in.accept("+-")) {
      seconds -= sign * 3600 * in.number(2, 23);
      if (in.accept(":") || in.is_at_digit()) seconds -= sign * 60 * in.number(2, 59);
    }
  }
  if (!in.has_failed && in.rest.empty()) instant_ = {seconds, nanoseconds};
}

bool OrderedText::is_misspelled_time() const {
  TimeScanner in{text_};
  in.number(4, 9999);
  in.expect("-/.");
  if (instant_ || in.has_failed) return false;
  in.number(2, 12);
  return in.has_failed || !in.rest.empty() || text_[4] != '-';
}

}  // namespace corpuscat
