#include "tokenize/appender.hpp"

#include <fcntl.h>

#include <cstring>

namespace corpuscat {
namespace {

constexpr u64 kAppendBuffer = u64{1} << 18;

}  // namespace

void append_widened_ids(std::string_view narrow, std::string& to) {
  to.resize(to.size() + 2 * narrow.size());
  char* wide = to.data() + to.size() - 2 * narrow.size();
  for (u64 at = 0; at < narrow.size(); at += sizeof(u16)) {
    u16 id = 0;
    std::memcpy(&id, narrow.data() + at, sizeof id);
    const u32 wide_id = id;
    std::memcpy(wide + 2 * at, &wide_id, sizeof wide_id);
  }
}

void Appender::append(std::string_view bytes) {
  // Every write but the last covers whole pages, which network file systems need for speed.
  while (buffer_.size() + bytes.size() >= kAppendBuffer) {
    const u64 room = kAppendBuffer - buffer_.size();
    write(buffer_.append(bytes.substr(0, room)));
    buffer_.clear();
    bytes.remove_prefix(room);
  }
  buffer_ += bytes;
}

void Appender::write(std::string_view bytes) {
  constexpr u64 kSentAtOnce = u64{8} << 20;
  draft_.file().write(written_, bytes);
  written_ += bytes.size();
  if (!durable_ || written_ < sent_to_disk_ + kSentAtOnce) return;
  // This only starts the writing. Any error shows in the flush at the end.
  sync_file_range(draft_.file().descriptor(), static_cast<off_t>(sent_to_disk_),
                  static_cast<off_t>(written_ - sent_to_disk_), SYNC_FILE_RANGE_WRITE);
  // The job never reads what it wrote. Pages that have reached the disk are freed, so that the next
  // writes reuse them, which is quicker than taking others, and the inputs stay cached.
  constexpr u64 kFreedBehind = 8 * kSentAtOnce;
  const u64 first = sent_to_disk_ - least(sent_to_disk_, kFreedBehind);
  if (first < sent_to_disk_) {
    posix_fadvise(draft_.file().descriptor(), static_cast<off_t>(first),
                  static_cast<off_t>(sent_to_disk_ - first), POSIX_FADV_DONTNEED);
  }
  sent_to_disk_ = written_;
}

void Appender::widen() {
  std::string wide;
  if (written_ != 0) {
    // Going backwards, no block lands on one that is still to be read.
    const File file = File::open(draft_.path());
    std::string narrow(kAppendBuffer, '\0');
    for (u64 end = written_; end != 0; end -= kAppendBuffer, wide.clear()) {
      file.read(end - kAppendBuffer, narrow.data(), narrow.size());
      append_widened_ids(narrow, wide);
      draft_.file().write(2 * (end - kAppendBuffer), wide);
    }
    written_ *= 2;
  }
  append_widened_ids(buffer_, wide);
  buffer_.clear();
  append(wide);
}

void Appender::close() {
  write(std::exchange(buffer_, {}));
  if (durable_) draft_.file().flush();
}

}  // namespace corpuscat
