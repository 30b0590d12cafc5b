#pragma once

#include "scan/inventory.hpp"

namespace corpuscat {

/// A shard that is probed again after the scan, with memory of its own. Throws DataError.
class ReopenedShard final : private DocumentStore {
 public:
  /// What is asked beyond a plain probe. All but `hashes` are as in `ProbeContext`.
  struct Request {
    u64 threads = 1;
    EarlierSize sampled{};
    DocumentVisitor visit{};
    bool hashes = false;  ///< read the file, up to `sampled`, for `content_hash`
  };

  /// `path` is the file with the tokens, and `entry` a Mosaic shard's object in its index.
  ReopenedShard(const std::string& path, Format format, std::string_view entry,
                const ShardOptions& options, const Request& request);
  /// Also fails if its documents are no longer those that the scan found.
  ReopenedShard(const Inventory& inventory, const Shard& shard, const Request& request);

  const ShardFacts& facts() const { return probed_.facts; }
  std::span<const u32> lengths() const { return probed_.documents.lengths; }

 private:
  void* take_bytes(u64 bytes) override { return blocks_.emplace_back(allocate_pages(bytes)).get(); }

  std::vector<Allocation> blocks_;
  Probed probed_;
};

}  // namespace corpuscat
