#include "base/journal.hpp"

#include <algorithm>
#include <iostream>

#include "base/text.hpp"

namespace corpuscat {
namespace {
constexpr u64 kWarningsPerKind = 10;
}

void Journal::warn(const std::string& kind, std::string_view text) {
  if (++warnings_[kind] <= kWarningsPerKind) note("warning: " + printed_.emplace_back(text));
}

void Journal::note(std::string_view text) const {
  progress.print(cat("corpuscat: ", printable(text), "\n"));
}

void Journal::lap(const std::string& label) {
  const auto now = std::chrono::steady_clock::now();
  auto stage = std::ranges::find(stages_, label, &Stage::label);
  if (stage == stages_.end()) stage = stages_.insert(stage, {label, 0});
  stage->seconds += std::chrono::duration<double>(now - last_).count();
  last_ = now;
}

void Journal::close() {
  progress.end();
  for (const auto& [kind, count] : warnings_) {
    if (count > kWarningsPerKind) {
      note(cat("warning: ", with_commas(count - kWarningsPerKind), " more like it: ", kind));
    }
  }
  warnings_.clear();
}

}  // namespace corpuscat
