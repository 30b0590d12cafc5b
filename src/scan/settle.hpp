#pragma once

#include "scan/prober.hpp"

namespace corpuscat {

struct Sighting {
  Lead lead;
  Probe* probe = nullptr;
};

/// Collective. Finishes every probe, and opens no file that was opened under another name.
/// Afterwards, all sightings of one good shard have the same holder and slot.
void settle(const Job& job, Prober& prober, const std::vector<Sighting>& sightings);

}  // namespace corpuscat
