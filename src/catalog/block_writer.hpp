#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "base/errors.hpp"
#include "base/progress.hpp"
#include "catalog/format.hpp"
#include "catalog/stripe_writer.hpp"
#include "cluster/communicator.hpp"
#include "storage/write_behind.hpp"

namespace corpuscat {

/// Writes arrays in whole checksum blocks, and hashes each on the way. A block that arrives in
/// parts waits in memory, so no two ranks ever write to one page.
class BlockWriter {
 public:
  /// With `flushes`, blocks go to disk while later ones are computed.
  BlockWriter(const File& file, std::vector<ArrayPlace> arrays, bool flushes, u64 stripe,
              Progress& progress);

  /// As `ArraySink::put_values`. It does not throw: ranks must stay in step until `finish`.
  void put(u64 array, u64 first, const void* values, u64 width, u64 count);

  /// Collective. Completes the blocks that ranks share, and returns every block's checksum.
  /// Throws DataError on all ranks if any write failed.
  std::vector<u64> finish(const Communicator& comm);

 private:
  struct Partial {
    std::string bytes;
    std::vector<Range> filled;
    u64 missing = 0;
  };

  /// The block's bytes in the file.
  Range extent_of(u64 block) const;
  void add_part(u64 block, u64 at, std::string_view bytes);
  void write_block(u64 block, std::string bytes);

  WriteBehind file_;
  StripeWriter stripes_;
  Progress& progress_;
  std::vector<ArrayPlace> arrays_;
  std::vector<u64> first_blocks_;
  std::vector<u64> checksums_;
  std::atomic<u64> written_ = 0;

  std::mutex mutex_;
  std::map<u64, Partial> partials_;
};

}  // namespace corpuscat
