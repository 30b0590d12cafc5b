#include "storage/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <utility>

#include "base/errors.hpp"
#include "base/hash.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "storage/remote_file.hpp"
#include "storage/remote_names.hpp"

namespace corpuscat {
namespace {

Status summarize(const struct stat& raw) {
  Status status;
  if (S_ISREG(raw.st_mode)) status.kind = Status::Kind::kFile;
  if (S_ISDIR(raw.st_mode)) status.kind = Status::Kind::kFolder;
  if (S_ISLNK(raw.st_mode)) status.kind = Status::Kind::kLink;
  status.size = static_cast<u64>(raw.st_size);
  status.has_other_names = raw.st_nlink > 1;
  status.is_public = (raw.st_mode & S_IROTH) != 0;
  status.has_coarse_times = raw.st_mtim.tv_nsec == 0 && raw.st_ctim.tv_nsec == 0;
  const std::array<u64, 7> facts = {status.size,
                                    static_cast<u64>(raw.st_mtim.tv_sec),
                                    static_cast<u64>(raw.st_mtim.tv_nsec),
                                    static_cast<u64>(raw.st_ctim.tv_sec),
                                    static_cast<u64>(raw.st_ctim.tv_nsec),
                                    raw.st_ino,
                                    raw.st_dev};
  status.identity = hash64(facts.data(), 3 * sizeof(u64));
  status.stamp = hash64(facts.data(), (status.has_coarse_times ? 5 : 6) * sizeof(u64));
  status.inode = hash64(facts.data(), sizeof facts);
  return status;
}

}  // namespace

std::string Status::reason() const { return failure.empty() ? system_reason(error) : failure; }

Status status_of(const std::string& path, bool follow_links) {
  if (is_remote(path)) return remote_status(path);
  struct stat raw {};
  if ((follow_links ? stat(path.c_str(), &raw) : lstat(path.c_str(), &raw)) != 0) return {errno};
  return summarize(raw);
}

void require_readable(const std::string& path, const Status& status) {
  if (!status.is_public && faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) != 0)
    throw DataError(path, "", cat("cannot open: ", system_reason(errno)));
}

std::string real_path(const std::string& path) {
  if (is_remote(path)) return path;
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) == nullptr ? "" : resolved.data();
}

File File::open(std::string path) { return {std::move(path), O_RDONLY}; }

std::optional<File> File::open_unless_link(std::string path) try {
  if (corpuscat::is_remote(path)) return std::nullopt;
  return File(std::move(path), O_RDONLY | O_NOFOLLOW);
} catch (const DataError&) {
  return std::nullopt;
}

File File::reopen(std::string path) { return {std::move(path), O_WRONLY}; }
File File::create(std::string path) { return {std::move(path), O_WRONLY | O_CREAT | O_TRUNC}; }

// Without O_NONBLOCK, opening a named pipe would wait for ever.
File::File(std::string path, int flags) : path_(std::move(path)) {
  if (corpuscat::is_remote(path_)) {
    if (flags != O_RDONLY) throw DataError(path_, "", "this output must be on a file system");
    status_ = remote_status(path_);
    if (status_.kind != Status::Kind::kFile)
      throw DataError(
          path_, "",
          status_.error != 0 ? "cannot open: " + status_.reason() : "not a regular file");
    remote_ = std::make_shared<RemoteFile>(path_, status_);
    return;
  }
  descriptor_ = ::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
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
      status_(std::move(other.status_)),
      remote_(std::move(other.remote_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(status_, other.status_);
  std::swap(remote_, other.remote_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void File::fail(std::string place, const char* action) const {
  throw DataError(path_, std::move(place), cat("cannot ", action, ": ", system_reason(errno)));
}

bool File::has_changed() const {
  struct stat raw {};
  return !remote_ && fstat(descriptor_, &raw) == 0 && summarize(raw).identity != status_.identity;
}

void File::read(u64 offset, void* into, u64 bytes) const {
  if (remote_ && bytes != 0) {
    if (offset > status_.size || bytes > status_.size - offset)
      throw DataError(path_, cat("byte ", status_.size), "the file ends too soon");
    return remote_->read(offset, {static_cast<char*>(into), bytes});
  }
  for (u64 done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(into) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) throw DataError(path_, cat("byte ", offset + done), "the file ends too soon");
    if (count < 0 && errno != EINTR) fail("byte " + std::to_string(offset + done), "read");
    if (count > 0) done += static_cast<u64>(count);
  }
}

void File::peek(u64 offset, void* into, u64 bytes) const {
  if (!remote_ || bytes == 0 || offset > status_.size || bytes > status_.size - offset)
    return read(offset, into, bytes);
  remote_->peek(offset, {static_cast<char*>(into), bytes});
}

std::string File::read_all() const {
  std::string bytes(status_.size, '\0');
  read(0, bytes.data(), bytes.size());
  return bytes;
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

}  // namespace corpuscat
