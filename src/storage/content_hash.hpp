#pragma once

#include "storage/file.hpp"

namespace corpuscat {

/// The 64-bit XXH3 of a whole file, as `xxhsum -H3` gives it.
u64 content_hash(const File& file);

}  // namespace corpuscat
