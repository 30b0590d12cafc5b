#include "pipeline/holding_orderer.hpp"

namespace corpuscat {
namespace {

/// What a later run needs, besides the trimmed segments themselves, to find what is unread.
struct StartRecord {
  std::shared_ptr<const DistributedBitmap> members;
  DocumentUse use;
  std::vector<TokenSet> unread{};
};

class HeldStreamsOrder final : public StreamsOrder {
 public:
  HeldStreamsOrder(const Job& job, const Device& device, OrderedSegment segment,
                   std::optional<StartRecord> start)
      : job_(job), device_(device), segment_(std::move(segment)), start_(std::move(start)) {}

  void write(const SegmentSinks& sinks) const override {
    segment_.write(job_, device_, sinks);
    if (!start_) return;
    start_->members->write(job_.comm, sinks.start->members);
    for (u64 copy = 0; copy < start_->unread.size(); ++copy)
      start_->unread[copy].write(sinks.start->unread[copy]);
    if (const DocumentUse& use = start_->use; use.is_grouped)
      sinks.start->streams->put(start_->members->mine().begin, use.streams.data(),
                                use.streams.size());
  }

 private:
  const Job& job_;
  const Device& device_;
  OrderedSegment segment_;
  std::optional<StartRecord> start_;
};

std::vector<CorpusSource> sources_of(const Recipe& recipe, const Inventory& inventory,
                                     const SplitRequest& request, const std::vector<Tally>& sizes) {
  std::vector<CorpusSource> sources;
  for (u64 c = 0; c < sizes.size(); ++c) {
    const Corpus& corpus = inventory.corpora[request.corpus_of(c)];
    sources.push_back({stream_key(recipe.seed, request.name, request.name_of(inventory, c)),
                       corpus.documents, sizes[c]});
  }
  return sources;
}

class HoldingOrderer final : public Orderer {
 public:
  HoldingOrderer(const Job& job, const Device& device, const Recipe& recipe,
                 const Inventory& inventory, const SplitRequest& request, SplitData data,
                 bool trims)
      : job_(job),
        device_(device),
        corpora_(data.sizes.size()),
        blocks_{recipe.shuffle_block, recipe.shuffle_window},
        trims_(trims),
        use_(data.use),
        members_(std::make_shared<DistributedBitmap>(std::move(data.members))),
        orderer_(job, device, inventory.lengths, sources_of(recipe, inventory, request, data.sizes),
                 *members_, std::move(data.progress), use_) {}

  EpochSamples begin(u64 number, const SampleLayout& layout) override {
    const SegmentPacker& packer = orderer_.begin({layout, number, blocks_, trims_});
    EpochSamples available;
    for (u64 c = 0; c < corpora_; ++c) {
      available.rest.push_back(packer.rest_of_epoch(c));
      available.per_epoch.push_back(packer.per_epoch(c));
    }
    return available;
  }

  OrderedStreams order(const std::vector<u64>& drawn, bool is_last) override {
    SegmentStorage storage{trims_, trims_ && std::exchange(is_first_, false)};
    std::optional<StartRecord> start;
    if (storage.has_start) {
      start.emplace(StartRecord{members_, use_});
      storage.has_streams = use_.is_grouped;
      for (const TokenSet& copy : orderer_.progress().unread) {
        start->unread.push_back(copy.copy());
        storage.unread_pieces.push_back(sum(job_.comm, copy.parts.size()));
      }
    }
    OrderedSegment segment = orderer_.order(drawn, is_last);
    std::vector<StreamCounts> counts = segment.counts;
    return {std::move(counts),
            std::make_unique<HeldStreamsOrder>(job_, device_, std::move(segment), std::move(start)),
            storage};
  }

 private:
  const Job& job_;
  const Device& device_;
  u64 corpora_;
  ShuffleBlocks blocks_;
  bool trims_;
  bool is_first_ = true;
  DocumentUse use_;
  std::shared_ptr<const DistributedBitmap> members_;
  SegmentOrderer orderer_;
};

}  // namespace

std::unique_ptr<Orderer> holding_orderer(const Job& job, const Device& device, const Recipe& recipe,
                                         const Inventory& inventory, const SplitRequest& request,
                                         SplitData data, bool trims) {
  return std::make_unique<HoldingOrderer>(job, device, recipe, inventory, request, std::move(data),
                                          trims);
}

}  // namespace corpuscat
