#pragma once

#include "device/device.hpp"
#include "index/reading_progress.hpp"
#include "lineage/renumbering.hpp"

namespace corpuscat {

/// Collective. How far the parent had read each corpus of train at the cut. `kept` are the segments
/// before the cut. Documents have the numbers that their rows of the parent's table have now.
ReadingProgress parent_progress(const Job& job, const Device& device, const Parent& parent,
                                const Inventory& inventory, const Renumbering& renumbering,
                                std::span<const Segment> kept);

}  // namespace corpuscat
