#include "index/pool.hpp"

namespace corpuscat {

Pool::Pool(const Communicator& comm, const Device& device, std::vector<u64> cuts, PoolPart part)
    : comm_(comm),
      device_(device),
      holder_(device.has_room(part.count * part.width) ? device : device.host()),
      cuts_(std::move(cuts)),
      part_(part),
      resident_(holder_) {
  part_.entries =
      resident_.in({static_cast<const std::byte*>(part.entries), part.count * part.width});
}

void Pool::look_up(const u64* places, u64 count, u64* entries) {
  holder_.kernels().gather(part_, places, count, entries);
  if (comm_.size() == 1) return;

  requests_.fit(device_, count);
  origins_.fit(device_, count);
  std::vector<u64> sent = device_.kernels().route(places, count, cuts_, comm_.rank(),
                                                  requests_.data(), origins_.data());
  for (u64& size : sent) size *= sizeof(u64);
  std::vector<u64> received = sent;
  comm_.transpose(received);
  const u64 asked = total_of(received) / sizeof(u64);
  asked_.fit(device_, asked);

  // Each answer takes the place of its question.
  device_.all_to_all_bytes(comm_, requests_.data(), sent, asked_.data(), received);
  holder_.kernels().gather(part_, asked_.data(), asked, asked_.data());
  device_.all_to_all_bytes(comm_, asked_.data(), received, requests_.data(), sent);
  device_.kernels().scatter(requests_.data(), origins_.data(), total_of(sent) / sizeof(u64),
                            entries);
}

}  // namespace corpuscat
