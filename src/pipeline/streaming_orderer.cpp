#include "pipeline/streaming_orderer.hpp"

namespace corpuscat {
namespace {

std::vector<StreamCounts> counts_of(const Streams& streams) {
  return {streams.list.begin(), streams.list.end() - 1};  // The last is the sentinel.
}

/// What native order and Megatron order have in common.
class KernelOrder : public StreamsOrder {
 public:
  KernelOrder(const Job& job, const Device& device, const Inventory& inventory, Streams streams)
      : job_(job), device_(device), inventory_(inventory), streams_(std::move(streams)) {}

 protected:
  const Job& job_;
  const Device& device_;
  const Inventory& inventory_;
  Streams streams_;
};

class NativeKernelOrder final : public KernelOrder {
 public:
  NativeKernelOrder(const Job& job, const Device& device, const Inventory& inventory,
                    Streams streams, SplitDocuments documents)
      : KernelOrder(job, device, inventory, std::move(streams)), documents_(std::move(documents)) {}

  void write(const SegmentSinks& sinks) const override {
    pack_documents(sinks.packing);
    shuffle_windows(job_, device_, streams_, sinks.shuffle);
    job_.journal.lap("shuffle");
  }

 private:
  void pack_documents(const PackSinks& sinks) const {
    DistributedArray<u64> entries;
    if (!documents_.has_all()) {
      entries = documents_.entries();
      job_.journal.lap("split");
    }
    Pool pool = documents_.has_all() ? Pool(job_, device_, inventory_.lengths)
                                     : Pool(job_, device_, entries, documents_.length_bits());
    pack(job_, device_, streams_, pool, nullptr, sinks);
    job_.journal.lap("pack");
  }

  SplitDocuments documents_;
};

class MegatronKernelOrder final : public KernelOrder {
 public:
  MegatronKernelOrder(const Job& job, const Device& device, const Inventory& inventory,
                      Streams streams, std::vector<MegatronSource> sources, u32 seed)
      : KernelOrder(job, device, inventory, std::move(streams)),
        sources_(std::move(sources)),
        seed_(seed) {}

  void write(const SegmentSinks& sinks) const override {
    const DistributedArray<u32> given =
        shuffle_like_megatron(job_, streams_, sources_, seed_, sinks.shuffle);
    job_.journal.lap("shuffle");
    Pool pool(job_, device_, inventory_.lengths);
    pack(job_, device_, streams_, pool, &given, sinks.packing);
    job_.journal.lap("pack");
  }

 private:
  std::vector<MegatronSource> sources_;
  u32 seed_;
};

class StreamingOrderer final : public Orderer {
 public:
  StreamingOrderer(const Job& job, const Device& device, const Recipe& recipe,
                   const Inventory& inventory, const SplitRequest& request,
                   const SplitDocuments& documents)
      : job_(job),
        device_(device),
        recipe_(recipe),
        inventory_(inventory),
        request_(request),
        documents_(documents),
        sizes_(documents.sizes()) {}

  EpochSamples begin(u64 number, const SampleLayout& layout) override {
    if (number != 0 || layout.is_best_fit)
      throw std::logic_error("only a first segment streams, and not with best-fit");
    seq_len_ = layout.seq_len;
    EpochSamples available;
    for (const Tally& size : sizes_) {
      available.rest.push_back(seq_len_ == 0 ? size.documents
                                             : (most(size.tokens, 1) - 1) / seq_len_);
      available.per_epoch.push_back(samples_per_epoch(size.documents, size.tokens, seq_len_));
    }
    return available;
  }

  OrderedStreams order(const std::vector<u64>& drawn, bool /*is_last*/) override {
    Streams streams{.seq_len = seq_len_, .blocks = {recipe_.shuffle_block, recipe_.shuffle_window}};
    // A split that has every document uses the inventory's lengths as its pool.
    u64 pool_start =
        documents_.has_all() ? inventory_.corpora[request_.corpora.begin].documents.begin : 0;
    for (u64 c = 0; c < sizes_.size(); ++c) {
      const u64 key = stream_key(recipe_.seed, request_.name, request_.name_of(inventory_, c));
      streams.add(native_stream({key, sizes_[c], pool_start}, seq_len_, drawn[c], streams.blocks));
      pool_start += sizes_[c].documents;
    }
    return {counts_of(streams),
            std::make_unique<NativeKernelOrder>(job_, device_, inventory_, streams, documents_)};
  }

 private:
  const Job& job_;
  const Device& device_;
  const Recipe& recipe_;
  const Inventory& inventory_;
  const SplitRequest& request_;
  const SplitDocuments& documents_;
  std::vector<Tally> sizes_;
  u64 seq_len_ = 0;
};

}  // namespace

std::unique_ptr<Orderer> streaming_orderer(const Job& job, const Device& device,
                                           const Recipe& recipe, const Inventory& inventory,
                                           const SplitRequest& request,
                                           const SplitDocuments& documents) {
  return std::make_unique<StreamingOrderer>(job, device, recipe, inventory, request, documents);
}

OrderedStreams megatron_order(const Job& job, const Device& device, const Recipe& recipe,
                              const Inventory& inventory, const MegatronPlan& plan,
                              const std::vector<u64>& drawn) {
  Streams streams{.seq_len = *recipe.seq_len, .extra = recipe.extra_token ? 1U : 0U};
  for (u64 c = 0; c < plan.sources.size(); ++c) {
    const Corpus& corpus = inventory.corpora[plan.request.corpora.begin + c];
    streams.add(plan.sources[c].stream(corpus.documents.begin, drawn[c]));
  }
  return {counts_of(streams),
          std::make_unique<MegatronKernelOrder>(job, device, inventory, streams, plan.sources,
                                                static_cast<u32>(recipe.seed))};
}

}  // namespace corpuscat
