#pragma once

#include "storage/file.hpp"

namespace corpuscat {

/// Returns the 64-bit XXH3 of a whole file, as `xxhsum -H3` gives it, or of its first `most_bytes`.
u64 content_hash(const File& file, u64 most_bytes = UINT64_MAX);

}  // namespace corpuscat
