#pragma once

#include <cstring>
#include <memory>

#include "storage/file.hpp"

namespace corpuscat {

/// Serves many small reads from a file, or from what a file unpacked to.
/// Every read is checked against the end.
class Bytes {
 public:
  explicit Bytes(const File& file) : path_(file.path()), file_(&file), size_(file.status().size) {}
  Bytes(std::string path, std::string content)
      : path_(std::move(path)),
        size_(content.size()),
        content_(std::move(content)),
        held_{0, size_} {}

  u64 size() const { return size_; }
  /// The result is valid until the next call.
  std::string_view at(u64 offset, u64 count);

  template <class T>
  T number_at(u64 offset) {
    T value = 0;
    std::memcpy(&value, at(offset, sizeof value).data(), sizeof value);
    return value;
  }

  [[noreturn]] void fail(u64 offset, std::string cause) const;

 private:
  std::string path_;
  const File* file_ = nullptr;
  u64 size_;
  std::string content_;
  Range held_;
};

}  // namespace corpuscat
