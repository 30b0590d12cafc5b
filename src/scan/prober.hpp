#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "base/errors.hpp"
#include "cluster/job.hpp"
#include "formats/shard.hpp"
#include "scan/checkpoint.hpp"

namespace corpuscat {

/// What is known of one shard. It travels to every rank; its documents stay with its holder.
struct Probe {
  enum class State : u8 { kUnseen, kIdentified, kDone };

  State state = State::kUnseen;
  bool may_have_other_names = false;
  bool is_zipped = false;  ///< a Mosaic shard of which only the compressed file is there
  u32 options = 0;
  std::array<u64, 3> identity{};
  u64 stamp = 0;  ///< see `Memo`; until the probe is done, that of the data alone
  bool is_recalled = false;
  std::optional<u64> reused_row;
  ShardFacts facts;
  u32 holder = 0;
  u32 slot = 0;
  std::string column;
  /// A path that begins with a dot follows the shard's stem, whichever name that has.
  std::vector<Fault> faults;

  void fields(auto& archive) {
    archive(state, may_have_other_names, is_zipped, options, identity, stamp, is_recalled,
            reused_row, facts, holder, slot, column, faults);
  }
};

/// One way to a shard.
struct Lead {
  std::string path;  ///< of a Megatron shard's index, a Mosaic shard's plain data, or the file
  u32 options = 0;
  const std::string* entry = nullptr;  ///< a Mosaic shard's, from its index

  /// The file that holds the documents.
  std::string data_path(const Probe& probe) const;
};

/// Probes shards, and holds their documents. Thread-safe. Bad data goes into `Probe::faults`.
class Prober final : public DocumentStore {
 public:
  /// `memo` may be null, and `checkpoint` empty.
  Prober(const Job& job, bool hashes, const Memo* memo, const std::string& checkpoint);

  /// The number of these options, for a `Lead`. Call it before probing begins.
  u32 number_of(const ShardOptions& options);

  /// Probes a shard at once, unless it is likely that another rank meets the same file under
  /// another name. Then it is only identified.
  Probe meet(const Lead& lead, bool is_link);
  /// Probes a shard that was identified.
  void finish(const Lead& lead, Probe& probe);

  const ShardDocuments& documents(u32 slot) const { return held_[slot]; }
  /// No probe follows.
  void end() {
    if (checkpoint_) checkpoint_->finish();
  }

 private:
  void* take_bytes(u64 bytes) override;

  u64 stamp_of(const Lead& lead, const Probe& probe, const Status& status) const;
  std::optional<Probed> recall(const Lead& lead, Probe& probe);
  Probed read(const Lead& lead, Probe& probe);

  const Job& job_;
  bool hashes_;
  std::vector<const Memo*> memos_;
  std::vector<ShardOptions> options_;
  std::mutex mutex_;
  std::deque<ShardDocuments> held_;
  std::vector<Allocation> blocks_;
  std::span<std::byte> spare_;
  std::optional<Checkpoint> checkpoint_;  // Last, as it reads the blocks.
};

}  // namespace corpuscat
