#pragma once

#include <mutex>

#include "base/arena.hpp"
#include "cluster/job.hpp"
#include "scan/checkpoint.hpp"
#include "scan/entry.hpp"

namespace corpuscat {

/// What a probe starts from.
struct Lead {
  std::string path;  ///< of a Megatron shard's index, a Mosaic shard's plain data, or the file
  u32 options = 0;
  std::string_view entry;  ///< a Mosaic shard's, from its index

  bool is_megatron() const { return entry.empty() && path.ends_with(".idx"); }
  /// The file that holds the documents.
  std::string data_path(const Probe& probe) const;
};

/// Probes shards, and holds their documents. Thread-safe. Bad data goes into a `Remark`.
class Prober final : private DocumentStore {
 public:
  /// `memo` may be null, and `checkpoint` empty.
  Prober(const Job& job, bool hashes, const Memo* memo, const std::string& checkpoint);

  /// The number of these options, for a `Lead`. Call it before probing begins.
  u32 number_of(const ShardOptions& options);
  /// By those numbers.
  const std::vector<ShardOptions>& options() const { return options_; }

  /// Probes a shard at once, unless it is likely that another rank meets the same file under
  /// another name. Then it is only identified.
  Probe meet(const Lead& lead, bool is_link);
  /// Probes a shard that was identified. `data` is its file with the tokens, if that is open.
  void finish(const Lead& lead, Probe& probe, std::optional<File> data = {});

  /// Of a probe that this rank holds.
  static ShardDocuments documents(const Probe& probe);
  /// No probe follows. Returns this rank's remarks.
  std::vector<Remark> end();

 private:
  void* take_bytes(u64 bytes) override { return documents_.take(bytes); }
  std::pmr::memory_resource* scratch() override { return &job_.memory; }

  u64 stamp_of(const Lead& lead, const Probe& probe, const Status& status, const File* data,
               const File* index) const;
  static void identify(const Lead& lead, const Status& status, u64 stamp, Probe& probe);
  std::optional<Probed> recall(const Lead& lead, Probe& probe);
  Probed read(const Lead& lead, Probe& probe, std::optional<File> opened);
  void keep_faults(const Lead& lead, const DataError& error, Probe& probe);
  u32 remark_for(const std::string& column);

  const Job& job_;
  bool hashes_;
  std::vector<const Memo*> memos_;
  std::vector<ShardOptions> options_;
  std::mutex mutex_;  ///< of the next two
  std::vector<Remark> remarks_{1};
  std::unordered_map<std::string, u32> columns_;
  Arena documents_;
  std::optional<Checkpoint> checkpoint_;  // Last, as it reads the documents.
};

}  // namespace corpuscat
