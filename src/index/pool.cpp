#include "index/pool.hpp"

namespace corpuscat {

Pool::Pool(const Job& job, const Device& device, std::vector<u64> cuts, PoolPart part)
    : job_(job),
      device_(device),
      holder_(device.has_room(part.count * part.width) ? device : device.host()),
      cuts_(std::move(cuts)),
      part_(part),
      resident_(holder_),
      requests_(job, device) {
  part_.entries =
      resident_.in({static_cast<const std::byte*>(part.entries), part.count * part.width});
}

void Pool::prepare(Range places, u64 lookups) {
  constexpr u64 kCopiedBytesPerLookup = 32;  // Asking another rank costs at least that much.
  if (has_all() || !device_.is_host()) return;
  const u64 bytes = places.size() * part_.width;
  // A rank may have to hold the lengths that it looked up, too.
  const bool suits =
      bytes <= kCopiedBytesPerLookup * lookups && bytes + 4 * lookups <= job_.memory.room();
  if (sum(job_.comm, suits ? 0 : 1) != 0) return;
  copy_ = job_.memory.keep(bytes);  // The pages of this rank's own part stay untouched.
  fetch_(places, copy_.get());
  part_.copy = copy_.get();
  part_.copy_first = places.begin;
}

void Pool::look_up(const u64* places, u64 count, u64* entries, std::span<u64> scratch) {
  holder_.kernels().gather(part_, places, count, entries);
  if (has_all()) return;
  const std::span<u64> asked = requests_.send(places, count, cuts_, scratch);
  holder_.kernels().gather(part_, asked.data(), asked.size(), asked.data());
  requests_.reply(asked.data(), entries);
}

}  // namespace corpuscat
