#include "scan/settle.hpp"

#include "base/hash.hpp"
#include "cluster/spread.hpp"
#include "storage/file.hpp"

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

/// Equal for two paths only if they are one file, as long as one process asks for both.
u64 true_name_of(const std::string& path) {
  if (const Status status = status_of(path); status.has_other_names) return status.inode;
  std::string real = real_path(path);
  if (real.empty()) real = path;
  return hash64(real.data(), real.size());
}

/// The sorted identities of the shards that may be other names.
std::vector<u64> identities_to_join(std::span<const Shard> shards) {
  std::vector<u64> identities;
  for (const Shard& shard : shards) {
    if (shard.may_be_another_name) identities.push_back(shard.probe->identity);
  }
  std::ranges::sort(identities);
  return identities;
}

/// Collective. So far an identity is a size and a time, which different files may share. Where one
/// that counts is shared, one rank looks at all of its paths, and gives each file its own.
void prove_identities(const Job& job, std::span<const Shard> shards) {
  const std::vector<u64> wanted = identities_to_join(shards);
  if (wanted.empty()) return;
  std::vector<std::pair<u64, u64>> alike;  // identities with their shards
  for (u64 s = 0; s < shards.size(); ++s) {
    const Probe& probe = *shards[s].probe;
    if (probe.state != State::kBad && std::ranges::binary_search(wanted, probe.identity))
      alike.emplace_back(probe.identity, s);
  }
  std::ranges::sort(alike);
  struct Proof {
    u64 shard;
    u64 identity;
  };
  std::vector<Proof> proofs;
  for (u64 i = 0; i < alike.size(); ++i) {
    const u64 identity = alike[i].first;
    const bool is_shared = (i > 0 && alike[i - 1].first == identity) ||
                           (i + 1 < alike.size() && alike[i + 1].first == identity);
    if (is_shared && identity % job.comm.size() == job.comm.rank())
      proofs.push_back({alike[i].second, identity});
  }
  parallel_for(proofs.size(), {job.threads, job.io_threads}, [&](u64 i) {
    const Shard& shard = shards[proofs[i].shard];
    const Lead lead = lead_of(shard);
    const std::array names = {proofs[i].identity, true_name_of(lead.data_path(*shard.probe)),
                              lead.is_megatron() ? true_name_of(lead.path) : 0};
    proofs[i].identity = hash64(names.data(), sizeof names);
  });
  for (const Proof& proof : all_gather(job.comm, std::move(proofs)))
    shards[proof.shard].probe->identity = proof.identity;
}

/// Collective. Probes one name of each file that may have several, unless one has been.
void join_names(const Job& job, Prober& prober, std::span<Shard> shards) {
  const std::vector<u64> identities = identities_to_join(shards);
  if (identities.empty()) return;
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
    if (shard.probe->state == State::kDone) claim(*shard.probe);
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

  for (Shard& shard : shards) {
    shard.may_be_another_name =
        shard.probe->may_have_other_names && shard.probe->state != State::kBad;
  }
  prove_identities(job, shards);
  join_names(job, prober, shards);
  store.remarks = all_gather(job.comm, std::vector<std::vector<Remark>>{prober.end()});
}

}  // namespace corpuscat
