#include "storage/content_hash.hpp"

#include "base/hash.hpp"

namespace corpuscat {

u64 content_hash(const File& file, u64 most_bytes) {
  const u64 size = least(file.status().size, most_bytes);
  std::string buffer(least(size, u64{1} << 17), '\0');  // This size stays in the CPU's cache.
  Hasher hasher;
  for (u64 at = 0; at < size; at += buffer.size()) {
    buffer.resize(least(buffer.size(), size - at));
    file.read(at, buffer.data(), buffer.size());
    hasher.add(buffer);
  }
  return hasher.digest64();
}

}  // namespace corpuscat
