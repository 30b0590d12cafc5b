#include "formats/arrow_library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <thread>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

/// The module's functions, or else why it could not be loaded.
using LoadedModule = std::pair<const ArrowLibrary*, std::string>;

LoadedModule load_module() {
  // It lies beside the program in a build folder, and under lib/ when installed.
  std::error_code error;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  const auto beside = folder / "libcorpuscat_parquet.so";
  const auto path = std::filesystem::exists(beside, error)
                        ? beside
                        : folder / "../lib/corpuscat" / beside.filename();
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  void* probes = library == nullptr ? nullptr : dlsym(library, "corpuscat_arrow_library");
  return {static_cast<const ArrowLibrary*>(probes), probes == nullptr ? dlerror() : ""};
}

/// Arrow's allocator takes the thread that loads it for the main one. In Arrow 25.0.0, a later
/// thread crashes if that one has ended (apache/arrow#50471). So this thread never ends.
LoadedModule load_on_lasting_thread() {
  std::packaged_task task(load_module);
  std::future<LoadedModule> loaded = task.get_future();
  std::thread([task = std::move(task)]() mutable {
    task();
    while (true) pause();
  }).detach();
  return loaded.get();
}

}  // namespace

const ArrowLibrary& arrow_library(const File& file) {
  static const LoadedModule module = load_on_lasting_thread();
  if (module.first != nullptr) return *module.first;
  throw DataError(
      file.path(), "",
      cat("this file needs a corpuscat that was built with Apache Arrow: ", module.second));
}

}  // namespace corpuscat
