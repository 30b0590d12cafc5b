#include "scan/settle.hpp"

#include <map>

#include "scan/spread.hpp"

namespace corpuscat {

void settle(const Job& job, Prober& prober, const std::vector<Sighting>& sightings) {
  std::vector<const Sighting*> chosen;
  for (const Sighting& sighting : sightings) {
    if (sighting.probe->state == Probe::State::kUnseen) chosen.push_back(&sighting);
  }
  std::vector<Probe> probes =
      spread(job, chosen.size(), [&](u64 i) { return prober.meet(chosen[i]->path, true); });
  for (u64 i = 0; i < chosen.size(); ++i) *chosen[i]->probe = std::move(probes[i]);

  const auto is_waiting = [](const Sighting& sighting) {
    return sighting.probe->state == Probe::State::kIdentified;
  };
  if (std::ranges::none_of(sightings, is_waiting)) return;
  std::map<std::array<u64, 2>, const Probe*> first;
  for (const Sighting& sighting : sightings) {
    if (!is_waiting(sighting)) first.emplace(sighting.probe->identity, sighting.probe);
  }
  chosen.clear();
  for (const Sighting& sighting : sightings) {
    if (first.emplace(sighting.probe->identity, sighting.probe).second) chosen.push_back(&sighting);
  }
  probes = spread(job, chosen.size(), [&](u64 i) {
    Probe probe = *chosen[i]->probe;
    prober.finish(chosen[i]->path, probe);
    return probe;
  });
  for (u64 i = 0; i < chosen.size(); ++i) *chosen[i]->probe = std::move(probes[i]);

  for (const Sighting& sighting : sightings) {
    if (!is_waiting(sighting)) continue;
    *sighting.probe = *first.at(sighting.probe->identity);
    sighting.probe->may_have_other_names = true;
  }
}

}  // namespace corpuscat
