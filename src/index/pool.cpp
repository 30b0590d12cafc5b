#include "index/pool.hpp"

namespace corpuscat {

Pool::Pool(const Job& job, const Device& device, std::vector<u64> cuts, PoolPart part)
    : job_(job),
      device_(device),
      holder_(device.has_room(part.count * part.width) ? device : device.host()),
      cuts_(std::move(cuts)),
      part_(part),
      resident_(holder_) {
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
  const Communicator& comm = job_.comm;
  holder_.kernels().gather(part_, places, count, entries);
  if (has_all()) return;

  requests_.fit(device_, count);
  origins_.fit(device_, count);
  std::vector<u64> sent = device_.kernels().route(places, count, cuts_, comm.rank(),
                                                  requests_.data(), origins_.data(), scratch);
  for (u64& size : sent) size *= sizeof(u64);
  std::vector<u64> received = sent;
  comm.transpose(received);
  const u64 asked = total_of(received) / sizeof(u64);
  asked_.fit(device_, asked);

  // Each answer takes the place of its question.
  device_.all_to_all_bytes(comm, requests_.data(), sent, asked_.data(), received);
  holder_.kernels().gather(part_, asked_.data(), asked, asked_.data());
  device_.all_to_all_bytes(comm, asked_.data(), received, requests_.data(), sent);
  device_.kernels().scatter(requests_.data(), origins_.data(), total_of(sent) / sizeof(u64),
                            entries);
}

}  // namespace corpuscat
