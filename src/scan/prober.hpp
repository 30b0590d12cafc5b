#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "base/errors.hpp"
#include "cluster/job.hpp"
#include "formats/shard.hpp"

namespace corpuscat {

/// What is known of one shard. It travels to every rank; its documents stay with its holder.
struct Probe {
  enum class State : u8 { kUnseen, kIdentified, kDone };

  State state = State::kUnseen;
  bool may_have_other_names = false;
  std::array<u64, 2> identity{};
  ShardFacts facts;
  u32 holder = 0;
  u32 slot = 0;
  std::vector<Fault> faults;

  void fields(auto& archive) {
    archive(state, may_have_other_names, identity, facts, holder, slot, faults);
  }
};

/// Probes shards, and holds their documents. Thread-safe. Bad data goes into `Probe::faults`.
class Prober final : private DocumentStore {
 public:
  explicit Prober(const Job& job) : job_(job) {}

  /// Probes a shard at once if no other name can lead to it. Otherwise it is only identified, as
  /// another rank may have met the same file.
  Probe meet(const std::string& index_path, bool is_link);
  /// Probes a shard that was identified.
  void finish(const std::string& index_path, Probe& probe);

  const ShardDocuments& documents(u32 slot) const { return held_[slot]; }

 private:
  void* take_bytes(u64 bytes) override;

  const Job& job_;
  std::mutex mutex_;
  std::deque<ShardDocuments> held_;
  std::vector<Allocation> blocks_;
  std::span<std::byte> spare_;
};

}  // namespace corpuscat
