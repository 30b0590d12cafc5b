#pragma once

#include <map>

#include "catalog/format.hpp"
#include "cluster/communicator.hpp"
#include "storage/write_behind.hpp"

namespace corpuscat {

/// Holds writes back until their stripe of the file is complete, so that each stripe is written by
/// one rank, at one time. Ranks of a parallel file system then do not contend for its lock.
class StripeWriter {
 public:
  /// A `stripe` of zero holds nothing back. Only the `arrays` are written.
  StripeWriter(WriteBehind& file, const std::vector<ArrayPlace>& arrays, u64 stripe);

  /// Thread-safe.
  void write(u64 offset, std::string bytes);
  /// Collective. Completes the stripes that ranks share.
  void finish(const Communicator& comm);

 private:
  struct Held {
    std::map<u64, std::string> parts;  ///< by offset
    u64 bytes = 0;
  };

  void add(u64 offset, std::string bytes);

  WriteBehind& file_;
  u64 stripe_;
  std::vector<u64> expected_;  ///< bytes of arrays in each stripe
  std::mutex mutex_;
  std::map<u64, Held> held_;
};

}  // namespace corpuscat
