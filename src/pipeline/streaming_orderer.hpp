#pragma once

#include "pipeline/orderer.hpp"
#include "plan/megatron.hpp"
#include "plan/split_documents.hpp"

// The orders whose sizes follow from their counts alone. The kernels make them as they are written,
// so no rank holds them, and the job, the device and the inventory must outlive them.
namespace corpuscat {

/// It can order only a split of one segment that starts afresh, and that is not packed by best fit.
/// The references must outlive it.
std::unique_ptr<Orderer> streaming_orderer(const Job& job, const Device& device,
                                           const Recipe& recipe, const Inventory& inventory,
                                           const SplitRequest& request,
                                           const SplitDocuments& documents);

/// The one segment of a split in Megatron order, whose blend takes `drawn` samples of each source.
OrderedStreams megatron_order(const Job& job, const Device& device, const Recipe& recipe,
                              const Inventory& inventory, const MegatronPlan& plan,
                              const std::vector<u64>& drawn);

}  // namespace corpuscat
