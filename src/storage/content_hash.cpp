#include "storage/content_hash.hpp"

#include "base/hash.hpp"
#include "base/memory.hpp"

namespace corpuscat {

u64 content_hash(const File& file, u64 most_bytes) {
  const u64 size = least(file.status().size, most_bytes);
  constexpr u64 kHashedAtOnce = u64{1} << 17;  // This size stays in the CPU's cache.
  const Buffer<char> buffer = read_buffer<char>(least(size, kHashedAtOnce));
  Hasher hasher;
  for (u64 at = 0; at < size; at += buffer.size()) {
    const u64 bytes = least(buffer.size(), size - at);
    file.read(at, buffer.data(), bytes);
    hasher.add(buffer.data(), bytes);
  }
  return hasher.digest64();
}

}  // namespace corpuscat
