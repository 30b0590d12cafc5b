#pragma once

#include "scan/prober.hpp"
#include "scan/shard_store.hpp"

namespace corpuscat {

/// While a shard's entry still names what a probe starts from.
Lead lead_of(const Shard& shard);

/// Collective. Finishes every probe, and opens no file that was opened under another name.
/// Afterwards, all ways to one good shard point to one probe, and `store` has the remarks.
void settle(const Job& job, Prober& prober, ShardStore& store, std::span<Shard> shards);

}  // namespace corpuscat
