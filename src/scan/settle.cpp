#include "scan/settle.hpp"

#include <map>

#include "scan/spread.hpp"

namespace corpuscat {
namespace {

/// Collective. Replaces the probe of each sighting that is `wanted` by the result of `work`.
void update(const Job& job, const std::vector<Sighting>& sightings,
            const std::function<bool(const Probe&)>& wanted,
            const std::function<Probe(const Sighting&)>& work) {
  std::vector<const Sighting*> chosen;
  for (const Sighting& sighting : sightings) {
    if (wanted(*sighting.probe)) chosen.push_back(&sighting);
  }
  std::vector<Probe> probes = spread(
      job, chosen.size(), [&](u64 i) { return work(*chosen[i]); }, true);
  for (u64 i = 0; i < chosen.size(); ++i) *chosen[i]->probe = std::move(probes[i]);
}

}  // namespace

void settle(const Job& job, Prober& prober, const std::vector<Sighting>& sightings) {
  update(
      job, sightings, [](const Probe& probe) { return probe.state == Probe::State::kUnseen; },
      [&](const Sighting& sighting) { return prober.meet(sighting.lead, true); });
  const auto may_be_another = [](const Sighting& sighting) {
    return sighting.probe->may_have_other_names && sighting.probe->faults.empty();
  };
  if (std::ranges::none_of(sightings, may_be_another)) return;

  std::map<decltype(Probe::identity), const Probe*> first;
  for (const Sighting& sighting : sightings) {
    if (sighting.probe->state == Probe::State::kDone)
      first.emplace(sighting.probe->identity, sighting.probe);
  }
  update(
      job, sightings,
      [&](const Probe& probe) { return first.emplace(probe.identity, &probe).second; },
      [&](const Sighting& sighting) {
        Probe probe = *sighting.probe;
        prober.finish(sighting.lead, probe);
        return probe;
      });
  for (const Sighting& sighting : sightings) {
    if (!may_be_another(sighting)) continue;
    *sighting.probe = *first.at(sighting.probe->identity);
    sighting.probe->may_have_other_names = true;
  }
}

}  // namespace corpuscat
