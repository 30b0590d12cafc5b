#include "formats/arrow_library.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {

const ArrowLibrary& arrow_library(const File& file) {
  static const auto module = []() -> std::pair<const ArrowLibrary*, std::string> {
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
  }();
  if (module.first != nullptr) return *module.first;
  throw DataError(
      file.path(), "",
      cat("this file needs a corpuscat that was built with Apache Arrow: ", module.second));
}

}  // namespace corpuscat
