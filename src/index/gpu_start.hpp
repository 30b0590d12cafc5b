#pragma once

#include <chrono>

#include "cluster/job.hpp"
#include "device/card.hpp"
#include "device/device.hpp"

namespace corpuscat {

/// The outcome of starting the cards. Every member but `device` is the same on all ranks.
struct GpuStart {
  std::unique_ptr<Device> device;  ///< The card, or the host after a failure.
  std::string failure;
  bool has_cards = false;  ///< Some rank found a card, or a driver that failed.
};

/// Collective. Opens a card on each rank, checks its kernels against those of `host`, and connects
/// the cards by NCCL where they can be. A step that takes longer than `limit` has failed. The
/// default leaves time for a cold driver, and for compiling the kernels for a newer card.
GpuStart start_gpus(const Job& job, std::unique_ptr<Device> host, const OpenCard& open_card,
                    std::chrono::milliseconds limit = std::chrono::seconds(120));

}  // namespace corpuscat
