// For LD_PRELOAD. It watches the file system calls on paths below WATCH_ROOT.
//   WATCH_LOG       a file that gets a line for each: the process, the calls in flight, what, where
//   WATCH_DELAY_US  latency to add to each
#include <dirent.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

void watch(const char* call, const char* path) {
  static const char* const root = std::getenv("WATCH_ROOT");
  static const char* const delay = std::getenv("WATCH_DELAY_US");
  static const char* const log_path = std::getenv("WATCH_LOG");
  static std::atomic<int> in_flight = 0;
  if (root == nullptr || !std::string_view(path).starts_with(root)) return;
  const int count = ++in_flight;
  if (log_path != nullptr) {
    static FILE* const log = std::fopen(log_path, "ae");
    const std::string line =
        std::to_string(getpid()) + '\t' + std::to_string(count) + '\t' + call + '\t' + path + '\n';
    syscall(SYS_write, fileno(log), line.data(), line.size());
  }
  if (delay != nullptr) usleep(std::strtoul(delay, nullptr, 10));
  --in_flight;
}

/// `Name` is a type of its own for each function, so that each is looked up once.
template <class Result, class Name, class... Rest>
Result pass_on(Name name, const char* call, const char* path, Rest... rest) {
  static const auto real =
      reinterpret_cast<Result (*)(const char*, Rest...)>(dlsym(RTLD_NEXT, name()));
  watch(call, path);
  return real(path, rest...);
}

}  // namespace

// The assembler names keep these apart from the C library's own declarations.
#define WATCH_STAT(name)                                             \
  int watched_##name(const char*, void*) __asm__(#name);             \
  int watched_##name(const char* path, void* status) {               \
    return pass_on<int>([] { return #name; }, "stat", path, status); \
  }
WATCH_STAT(stat)
WATCH_STAT(lstat)
WATCH_STAT(stat64)
WATCH_STAT(lstat64)

#define WATCH_OPEN(name)                                                  \
  int watched_##name(const char*, int, ...) __asm__(#name);               \
  int watched_##name(const char* path, int flags, ...) {                  \
    va_list rest;                                                         \
    va_start(rest, flags);                                                \
    const int mode = va_arg(rest, int);                                   \
    va_end(rest);                                                         \
    return pass_on<int>([] { return #name; }, "open", path, flags, mode); \
  }
WATCH_OPEN(open)
WATCH_OPEN(open64)

DIR* watched_opendir(const char* path) __asm__("opendir");
DIR* watched_opendir(const char* path) {
  return pass_on<DIR*>([] { return "opendir"; }, "list", path);
}
