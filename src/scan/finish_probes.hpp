#pragma once

#include "scan/prober.hpp"
#include "scan/shard_store.hpp"

namespace corpuscat {

/// Returns what a probe needs to know of a shard. The shard's entry must still have the name under
/// which the walk found it.
ShardRef ref_of(const Shard& shard);

/// Collective. Probes the shards that the crawl did not, and sets `Shard::probe` for all. A file
/// with several names is read under only one, and all its names then point to the same `Probe`.
/// Afterwards `store` has the `ProbeDetails` of all ranks.
void finish_probes(const Job& job, Prober& prober, ShardStore& store, std::span<Shard> shards);

}  // namespace corpuscat
