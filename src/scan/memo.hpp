#pragma once

#include "formats/shard.hpp"

namespace corpuscat {

/// Probes of an earlier run, by stamp: a hash of what the file system says of a shard's files, and
/// of how it was probed. Thread-safe.
class Memo {
 public:
  virtual ~Memo() = default;

  virtual std::optional<Probed> recall(u64 stamp, DocumentStore& store) const = 0;
};

}  // namespace corpuscat
