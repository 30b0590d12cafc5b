#include "cluster/upload.hpp"

#include "base/parallel.hpp"
#include "cluster/collectives.hpp"
#include "storage/file.hpp"
#include "storage/remote_names.hpp"

namespace corpuscat {

void upload(const Job& job, const std::string& path, const std::string& target) {
  constexpr u64 kSmallestPart = u64{8} << 20;
  constexpr u64 kMostParts = 10'000;
  constexpr u64 kPartsInFlight = 8;
  const Communicator& comm = job.comm;
  forget_listings();
  std::string id;
  fail_together(comm, [&] {
    if (comm.is_root()) id = store_of(target).begin_upload(target);
  });
  id = broadcast(comm, id);
  try {
    std::vector<std::string> etags;
    fail_together(comm, [&] {
      const File file = File::open(path);
      const u64 size = file.status().size;
      const u64 each = most(kSmallestPart, ceil_div(size, kMostParts));
      const Range parts = share(most(1, ceil_div(size, each)), comm.rank(), comm.size());
      etags.resize(parts.size());
      parallel_for(parts.size(), kPartsInFlight, [&](u64 i) {
        const u64 offset = (parts.begin + i) * each;
        std::string bytes(least(each, size - offset), '\0');
        file.read(offset, bytes.data(), bytes.size());
        etags[i] = store_of(target).put_part(target, id, parts.begin + i, bytes);
      });
    });
    etags = all_gather(comm, std::move(etags));
    fail_together(comm, [&] {
      if (comm.is_root()) store_of(target).finish_upload(target, id, etags);
    });
  } catch (const DataError&) {
    try {
      if (comm.is_root()) store_of(target).abort_upload(target, id);
    } catch (const DataError& error) {
      job.journal.note("warning: the parts of the failed upload remain: " +
                       error.faults()[0].message());
    }
    throw;
  }
}

}  // namespace corpuscat
