#include "storage/draft.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

std::array<char, PATH_MAX> doomed_path;
std::atomic<bool> is_doomed = false;

extern "C" void remove_and_die(int number) {
  if (is_doomed) unlink(doomed_path.data());
  std::signal(number, SIG_DFL);
  std::raise(number);
}

/// fms-fsdp would take a draft with "csv" in its name for the count file.
std::string draft_name(const std::string& target) {
  static const u64 process = u64{std::random_device()()} << 32;
  static std::atomic<u64> drafts = 0;
  return join(parent_of(target),
              cat(".", name_of(target).substr(0, least(200, name_of(target).rfind(".csv"))), ".",
                  std::hex, process + drafts++, ".draft"));
}

File create_for(const std::string& path, const std::string& target) {
  try {
    File file = File::create(path);
    file.call_it(target);
    return file;
  } catch (const DataError& error) {
    throw DataError(target, "", error.faults().front().cause);
  }
}

}  // namespace

Draft::Draft(const std::string& target)
    : target_(target), path_(draft_name(target)), file_(create_for(path_, target)) {}

Draft::~Draft() {
  if (!published_) unlink(path_.c_str());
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

void save_text(const std::string& path, std::string_view text) {
  std::error_code error;  // If this fails, so does the draft, with the cause.
  std::filesystem::create_directories(parent_of(path), error);
  Draft draft(path);
  draft.file().write(0, text);
  draft.publish(true);
}

void remove_on_signal(const std::string& path) {
  is_doomed = false;
  if (path.empty() || path.size() >= doomed_path.size()) return;
  doomed_path.at(path.copy(doomed_path.data(), path.size())) = '\0';
  is_doomed = true;
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
    if (std::signal(number, remove_and_die) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

}  // namespace corpuscat
