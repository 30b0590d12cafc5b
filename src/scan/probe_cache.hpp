#pragma once

#include "formats/shard.hpp"

namespace corpuscat {

/// The probes of an earlier run. The key is a shard's stamp: a hash of what the file system says of
/// the shard's files, and of the options that it was probed with. A cache is thread-safe.
class ProbeCache {
 public:
  virtual ~ProbeCache() = default;

  /// `store` lends the memory for the documents.
  virtual std::optional<Probed> find(u64 stamp, DocumentStore& store) const = 0;
};

}  // namespace corpuscat
