#pragma once

#include "storage/file.hpp"

namespace corpuscat {

/// A whole file in memory, read-only. It holds no descriptor. Only the parts of a remote file that
/// `need` has named may be read.
class Mapping {
 public:
  explicit Mapping(const File& file);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::string_view bytes() const { return bytes_; }
  bool is_remote() const { return pager_ != nullptr; }
  /// Fetches `part` of `bytes()`, unless it is there, and returns it. Thread-safe.
  std::string_view need(std::string_view part) const;

 private:
  struct Pager;

  std::string_view bytes_;
  std::unique_ptr<Pager> pager_;
};

}  // namespace corpuscat
