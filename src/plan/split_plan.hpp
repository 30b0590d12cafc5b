#pragma once

#include <optional>

#include "catalog/segment.hpp"
#include "index/keys.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// A split that the recipe asks for.
struct SplitRequest {
  std::string name;
  Range corpora;
  /// Which of the three shares of its corpora it takes. Without one, it takes them whole.
  std::optional<u64> share;
  std::optional<u64> samples;
  std::span<const Group> groups{};  ///< These are its streams. Without any, each corpus is one.

  u64 streams() const { return groups.empty() ? corpora.size() : groups.size(); }
  /// The number in the inventory of a stream's corpus.
  u64 corpus_of(u64 stream) const {
    return groups.empty() ? corpora.begin + stream : groups[stream].corpus;
  }
  bool is_retired(u64 stream) const { return !groups.empty() && groups[stream].is_retired; }
  /// What a user calls a stream.
  std::string name_of(const Inventory& inventory, u64 stream) const {
    const std::string& corpus = inventory.corpora[corpus_of(stream)].name;
    return groups.empty() ? corpus : groups[stream].full_name(corpus);
  }
};

/// Train, valid and test come first, in that order, and the named validation sets follow.
std::vector<SplitRequest> requested_splits(const Recipe& recipe, const Inventory& inventory);

/// The bounds that assign documents to train, valid and test by the recipe's `split`.
SplitRule split_rule(const Recipe& recipe);

/// What a new shard's split is drawn from: its fingerprint or, where shards are cut into ranges as
/// Megatron does it, its number of documents. A continued run keeps it when the shard grows.
constexpr u64 default_split_key(u64 fingerprint, u64 documents, bool by_range) {
  return by_range ? documents : fingerprint;
}

/// A split with all its counts. It settles the size of every array of the split.
struct SplitPlan {
  SplitRequest request;
  std::vector<Segment> segments;
  /// The first sample of each phase. In a continued run, phases and segments may differ.
  std::vector<u64> phase_starts{};
};

}  // namespace corpuscat
