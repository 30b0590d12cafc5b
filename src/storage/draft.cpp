#include "storage/draft.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "storage/folder.hpp"
#include "storage/object_store.hpp"

namespace corpuscat {
namespace {

/// fms-fsdp would take a draft with "csv" in its name for the count file.
std::string draft_prefix(const std::string& target) {
  return cat(".", name_of(target).substr(0, least(200, name_of(target).rfind(".csv"))), ".");
}

std::string draft_name(const std::string& target) {
  static const u64 process = u64{std::random_device()()} << 32;
  static std::atomic<u64> drafts = 0;
  return join(parent_of(target), cat(draft_prefix(target), std::hex, process + drafts++, ".draft"));
}

bool lock(int descriptor, int command) {
  struct flock whole {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  return fcntl(descriptor, command, &whole) == 0;
}

File create_for(const std::string& path, const std::string& target) {
  try {
    File file = File::create(path);
    // A sweep may take it before it is locked.
    while (lock(file.descriptor(), F_OFD_SETLKW) && status_of(path).error == ENOENT)
      file = File::create(path);
    file.call_it(target);
    return file;
  } catch (const DataError& error) {
    throw DataError(target, "", error.faults().front().cause);
  }
}

}  // namespace

Draft::Draft(const std::string& target)
    : target_(target),
      path_(draft_name(target)),
      file_(create_for(path_, target)),
      lock_(fcntl(file_.descriptor(), F_DUPFD_CLOEXEC, 0)) {}

Draft::~Draft() {
  if (!published_) unlink(path_.c_str());
  if (lock_ >= 0) close(lock_);
}

void Draft::publish(bool durable) {
  if (durable) file_.flush();
  file_.close();
  if (std::rename(path_.c_str(), target_.c_str()) != 0) {
    throw DataError(target_, "", cat("cannot replace: ", system_reason(errno)));
  }
  published_ = true;
  if (!durable) return;
  // Not every file system can flush a folder, and the file is in place either way.
  const int folder = open(std::string(parent_of(absolute(target_))).c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void save_text(const std::string& path, std::string_view text, bool durable) {
  if (is_remote(path)) return store_of(path).put(path, text);
  std::error_code error;  // If this fails, so does the draft, with the cause.
  std::filesystem::create_directories(parent_of(path), error);
  Draft draft(path);
  draft.file().write(0, text);
  draft.publish(durable);
}

void sweep_drafts(const std::string& target) {
  const std::string folder(parent_of(absolute(target)));
  const std::string start = draft_prefix(target);
  list_folder(folder, [&](std::string_view name, std::optional<Status::Kind> /*kind*/) {
    if (!name.starts_with(start) || !name.ends_with(".draft")) return;
    const std::string path = join(folder, name);
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (descriptor < 0) return;
    if (lock(descriptor, F_OFD_SETLK)) unlink(path.c_str());
    close(descriptor);
  });
}

}  // namespace corpuscat
