// Parquet is read by Apache Arrow's library, in parquet_module.cpp. That is loaded on first use: it
// would add tens of milliseconds to every command, and a cluster may not have it.
#include <dlfcn.h>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {

Probed probe_parquet(const File& file, const ProbeContext& context) {
  static const std::pair<FileProbe, std::string> module = [] {
    void* library = dlopen("libcorpuscat_parquet.so", RTLD_LAZY);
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
