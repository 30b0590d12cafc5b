#include "storage/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <utility>

#include "base/errors.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

Status summarize(const struct stat& raw) {
  Status status;
  if (S_ISREG(raw.st_mode)) status.kind = Status::Kind::kFile;
  if (S_ISDIR(raw.st_mode)) status.kind = Status::Kind::kFolder;
  if (S_ISLNK(raw.st_mode)) status.kind = Status::Kind::kLink;
  status.size = static_cast<u64>(raw.st_size);
  status.has_other_names = raw.st_nlink > 1;
  const std::array<u64, 4> facts = {raw.st_ino, status.size, static_cast<u64>(raw.st_mtim.tv_sec),
                                    static_cast<u64>(raw.st_mtim.tv_nsec)};
  status.identity = hash64(facts.data(), sizeof facts);
  return status;
}

}  // namespace

Status status_of(const std::string& path, bool follow_links) {
  struct stat raw {};
  if ((follow_links ? stat(path.c_str(), &raw) : lstat(path.c_str(), &raw)) != 0) return {errno};
  return summarize(raw);
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) == nullptr ? "" : resolved.data();
}

File File::open(std::string path) { return {std::move(path), O_RDONLY}; }
File File::reopen(std::string path) { return {std::move(path), O_WRONLY}; }
File File::create(std::string path) { return {std::move(path), O_WRONLY | O_CREAT | O_TRUNC}; }

// Without O_NONBLOCK, opening a named pipe would wait for ever.
File::File(std::string path, int flags)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) fail("", (flags & O_CREAT) != 0 ? "create" : "open");
  struct stat raw {};
  status_ = fstat(descriptor_, &raw) == 0 ? summarize(raw) : Status{errno};
  if (status_.kind == Status::Kind::kFile) return;
  ::close(descriptor_);
  throw DataError(path_, "",
                  status_.error != 0 ? system_reason(status_.error) : "not a regular file");
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      status_(other.status_) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(status_, other.status_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void File::fail(std::string place, const char* action) const {
  throw DataError(path_, std::move(place), cat("cannot ", action, ": ", system_reason(errno)));
}

void File::read(u64 offset, void* into, u64 bytes) const {
  for (u64 done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(into) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) throw DataError(path_, cat("byte ", offset + done), "the file ends too soon");
    if (count < 0 && errno != EINTR) fail("byte " + std::to_string(offset + done), "read");
    if (count > 0) done += static_cast<u64>(count);
  }
}

void File::write(u64 offset, const void* data, u64 bytes) const {
  for (u64 done = 0; done < bytes;) {
    const ssize_t count = pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done,
                                 static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail("", "write");
    if (count > 0) done += static_cast<u64>(count);
  }
}

void File::reserve(u64 bytes) const {
  // posix_fallocate would fall back on writing to every block, which doubles the work.
  const auto size = static_cast<off_t>(bytes);
  if (bytes == 0 || fallocate(descriptor_, 0, 0, size) == 0) return;
  const bool is_unsupported = errno == EOPNOTSUPP || errno == ENOSYS || errno == EINTR;
  if (!is_unsupported || ftruncate(descriptor_, size) != 0) {
    const std::string reason = system_reason(errno);
    throw DataError(path_, "", cat("cannot make room for ", counted(bytes, "byte"), ": ", reason));
  }
}

void File::flush() const {
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) fail("", "write");
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) fail("", "write");
}

Mapping::Mapping(const File& file) {
  const u64 size = file.status().size;
  if (size == 0) return;
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED)
    throw DataError(file.path(), "", cat("cannot map: ", system_reason(errno)));
  bytes_ = {static_cast<const char*>(start), size};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace corpuscat
