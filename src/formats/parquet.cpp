// Parquet is read by Apache Arrow's library, in parquet_module.cpp. That is loaded on first use: it
// would add tens of milliseconds to every command, and a cluster may not have it.
#include <dlfcn.h>

#include <filesystem>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {

Probed probe_parquet(const File& file, const ProbeContext& context) {
  static const std::pair<FileProbe, std::string> module = [] {
    // It lies beside the program in a build folder, and under lib/ when installed.
    std::error_code error;
    const auto folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
    const auto beside = folder / "libcorpuscat_parquet.so";
    const auto path = std::filesystem::exists(beside, error)
                          ? beside
                          : folder / "../lib/corpuscat" / beside.filename();
    void* library = dlopen(path.c_str(), RTLD_LAZY);
    void* probe = library == nullptr ? nullptr : dlsym(library, "corpuscat_parquet_probe");
    if (probe == nullptr) return std::pair(FileProbe(), std::string(dlerror()));
    return std::pair(*static_cast<const FileProbe*>(probe), std::string());
  }();
  if (module.first != nullptr) return module.first(file, context);
  throw DataError(
      file.path(), "",
      cat("Parquet needs a corpuscat that was built with Apache Arrow: ", module.second));
}

}  // namespace corpuscat
