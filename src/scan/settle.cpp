#include "scan/settle.hpp"

#include "scan/spread.hpp"

namespace corpuscat {
namespace {

using State = Probe::State;

/// Collective. Replaces the probe of each shard that is `wanted` by the result of `work`.
void update(const Job& job, std::span<const Shard> shards,
            const std::function<bool(Probe&)>& wanted,
            const std::function<Probe(const Shard&)>& work) {
  constexpr u64 kRound = u64{1} << 17;
  for (auto next = shards.begin(); next != shards.end();) {
    std::vector<const Shard*> chosen;
    for (; next != shards.end() && chosen.size() < kRound; ++next) {
      if (wanted(*next->probe)) chosen.push_back(&*next);
    }
    const std::vector<Probe> probes = spread(
        job, chosen.size(), [&](u64 i) { return work(*chosen[i]); }, true);
    for (u64 i = 0; i < chosen.size(); ++i) *chosen[i]->probe = probes[i];
  }
}

/// Collective. Probes one name of each of the files whose `identities` are given, unless one has
/// been.
void join_names(const Job& job, Prober& prober, std::span<Shard> shards,
                std::vector<u64> identities) {
  std::ranges::sort(identities);
  std::vector<Probe*> firsts(identities.size());
  Probe* unwanted = nullptr;
  const auto first_like = [&](const Probe& probe) -> Probe*& {
    const auto found = std::ranges::lower_bound(identities, probe.identity);
    return found != identities.end() && *found == probe.identity
               ? firsts[found - identities.begin()]
               : unwanted;
  };
  const auto claim = [&](Probe& probe) {
    Probe*& first = first_like(probe);
    return first == nullptr && (first = &probe) != nullptr;
  };
  for (const Shard& shard : shards) {
    if (shard.probe->state != State::kIdentified) claim(*shard.probe);
  }
  update(
      job, shards, [&](Probe& probe) { return probe.state == State::kIdentified && claim(probe); },
      [&](const Shard& shard) {
        Probe probe = *shard.probe;
        prober.finish(lead_of(shard), probe);
        return probe;
      });
  for (Shard& shard : shards) {
    if (shard.may_be_another_name) shard.probe = first_like(*shard.probe);
  }
}

}  // namespace

Lead lead_of(const Shard& shard) {
  return {shard.full_path(), shard.folder->options, shard.entry->detail()};
}

void settle(const Job& job, Prober& prober, ShardStore& store, std::span<Shard> shards) {
  for (Shard& shard : shards) {
    // A Megatron shard that is probed under other options is found again by its identity.
    if (shard.probe->state != State::kUnseen && shard.probe->options != shard.folder->options)
      shard.probe = &store.add("", shard.entry->kind)->probe;
    if (shard.probe->state == State::kUnseen)
      *shard.probe = {.options = shard.folder->options, .state = State::kWanted};
  }
  update(
      job, shards,
      [](Probe& probe) {
        if (probe.state != State::kWanted) return false;
        probe.state = State::kIdentified;  // Its other ways need not ask.
        return true;
      },
      [&](const Shard& shard) { return prober.meet(lead_of(shard), true); });

  std::vector<u64> identities;
  for (Shard& shard : shards) {
    shard.may_be_another_name =
        shard.probe->may_have_other_names && shard.probe->state != State::kBad;
    if (shard.may_be_another_name) identities.push_back(shard.probe->identity);
  }
  if (!identities.empty()) join_names(job, prober, shards, std::move(identities));
  store.remarks = all_gather(job.comm, std::vector<std::vector<Remark>>{prober.end()});
}

}  // namespace corpuscat
