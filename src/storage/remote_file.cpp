#include "storage/remote_file.hpp"

#include <algorithm>

namespace corpuscat {
namespace {

constexpr u64 kFirstWindow = u64{1} << 17;
constexpr u64 kLargestWindow = u64{1} << 22;
constexpr u64 kMostWindows = 16;

}  // namespace

void RemoteFile::fetch(u64 offset, std::span<char> into) {
  if (const std::lock_guard lock(mutex_); !faults_.empty()) throw DataError(faults_);
  try {
    store_.get(path_, etag_, offset, into);
  } catch (const DataError& error) {
    const std::lock_guard lock(mutex_);
    faults_ = error.faults();
    throw;
  }
}

std::shared_ptr<const RemoteFile::Window> RemoteFile::window_at(Range wanted) {
  std::unique_lock lock(mutex_);
  for (const auto& held : windows_) {
    if (held->range.begin <= wanted.begin && wanted.begin < held->range.end) return held;
  }
  u64 size = kFirstWindow;
  const auto before = std::ranges::find_if(
      windows_, [&](const auto& held) { return wanted.begin - held->range.end < kFirstWindow; });
  if (before != windows_.end()) {
    size = most(size, 4 * (*before)->range.size());
    windows_.erase(before);
  }
  lock.unlock();

  // A footer is read from its end, so the last window is never a short one.
  Range range{wanted.begin,
              least(size_, wanted.begin + least(kLargestWindow, most(size, wanted.size())))};
  range.begin = least(range.begin, size_ - least(size_, kFirstWindow));
  const auto window = std::make_shared<Window>(Window{range, std::string(range.size(), '\0')});
  fetch(range.begin, window->bytes);

  lock.lock();
  if (windows_.size() >= kMostWindows) windows_.pop_front();
  return windows_.emplace_back(window);
}

void RemoteFile::peek(u64 offset, std::span<char> into) {
  if (size_ <= kFirstWindow) return read(offset, into);
  std::unique_lock lock(mutex_);
  for (const auto& held : windows_) {
    if (held->range.clip({offset, offset + into.size()}).size() != into.size()) continue;
    held->bytes.copy(into.data(), into.size(), offset - held->range.begin);
    return;
  }
  lock.unlock();
  fetch(offset, into);
}

void RemoteFile::read(u64 offset, std::span<char> into) {
  while (!into.empty()) {
    const auto window = window_at({offset, offset + into.size()});
    const u64 count = window->bytes.copy(into.data(), into.size(), offset - window->range.begin);
    offset += count;
    into = into.subspan(count);
  }
}

}  // namespace corpuscat
