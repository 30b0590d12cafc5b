#pragma once

#include "base/journal.hpp"
#include "scan/inventory.hpp"

namespace corpuscat {

/// Tells the user what the probes chose on their own, and what they left out of a shard.
void note_choices(const Inventory& inventory, Journal& journal);

}  // namespace corpuscat
