#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>

#include "base/types.hpp"

namespace corpuscat {

/// Shows how far a stage is, on stderr: as a bar on a terminal, and else as a line every ten
/// seconds, or as CORPUSCAT_PROGRESS_SECONDS says.
class Progress {
 public:
  explicit Progress(bool prints) : prints_(prints) {}
  ~Progress() { end(); }

  /// The counts are this rank's, and are shown `ranks` times as large. With no `unit`, only the
  /// time is shown.
  void begin(std::string label, std::string unit = "", u64 ranks = 1);
  void end();

  // Any thread may call these.
  void expect(u64 count) { total_.fetch_add(count, std::memory_order_relaxed); }
  void advance(u64 count) { done_.fetch_add(count, std::memory_order_relaxed); }

  /// Prints a line above the bar.
  void print(const std::string& line) const;

 private:
  std::jthread start_ticker() const;
  std::string status(bool has_bar) const;

  bool prints_;
  std::string label_;
  std::string unit_;
  u64 ranks_ = 1;
  std::chrono::steady_clock::time_point start_;
  std::atomic<u64> total_ = 0;
  std::atomic<u64> done_ = 0;
  mutable std::mutex mutex_;
  std::jthread ticker_;
};

}  // namespace corpuscat
