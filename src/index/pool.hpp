#pragma once

#include "cluster/distributed_array.hpp"
#include "index/device.hpp"

namespace corpuscat {

/// The documents that a split draws on, spread over all ranks, for lookups at random places.
class Pool {
 public:
  /// `entries` must outlive the pool. See `PoolPart` for their form.
  template <class Entry>
  Pool(const Communicator& comm, const Device& device, const DistributedArray<Entry>& entries,
       u64 length_bits = 32)
      : Pool(comm, device, entries.cuts(),
             {entries.local().data(), sizeof(Entry), length_bits, entries.mine().begin,
              entries.mine().size()}) {}

  const PoolPart& part() const { return part_; }

  /// Collective. Sets `entries[i]` to the entry at `places[i]`. Both are the device's memory.
  void look_up(const u64* places, u64 count, u64* entries);

 private:
  Pool(const Communicator& comm, const Device& device, std::vector<u64> cuts, PoolPart part);

  const Communicator& comm_;
  const Device& device_;
  const Device& holder_;  ///< the host, if this rank's part is too large for the device
  std::vector<u64> cuts_;
  PoolPart part_;
  Staging<std::byte> resident_;
  Buffer<u64> requests_;
  Buffer<u64> origins_;
  Buffer<u64> asked_;
};

}  // namespace corpuscat
