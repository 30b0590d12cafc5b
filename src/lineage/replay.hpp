#pragma once

#include "index/row_set.hpp"
#include "index/waves.hpp"
#include "lineage/renumbering.hpp"

namespace corpuscat {

/// The rows of a stored stream that its first `samples` samples serve.
RowSet served_rows(const SegmentTable& segment, u64 stream, u64 samples);

/// Goes through the segments of a parent's train split again, on all ranks, to find which tokens
/// their samples have read. A sample's extra token does not count as read.
class Replay {
 public:
  enum class Wanted : u8 { kRead, kUnread };
  /// Collective. Takes what the tasks of one wave have found.
  using Gather = std::function<void(std::vector<TokenRanges>)>;

  /// Collective. All arguments must outlive this object.
  Replay(const Job& job, const Device& device, const Parent& parent, const Inventory& inventory,
         const Renumbering& renumbering);

  /// Collective. Finds the wanted tokens at some `positions` of the streams of segment `number`,
  /// once they have served the samples that `kept` counts.
  void find(u64 number, const Segment& kept, std::span<const Slice> positions, Wanted wanted,
            const Gather& gather);

 private:
  const Job& job_;
  const Parent& parent_;
  const Inventory& inventory_;
  const Renumbering& renumbering_;
  PartList all_documents_;
  Waves waves_;
};

}  // namespace corpuscat
