#pragma once

#include <optional>
#include <thread>
#include <vector>

#include "base/termination.hpp"
#include "cluster/communicator.hpp"
#include "cluster/job.hpp"
#include "storage/draft.hpp"

namespace corpuscat {

/// A part of a file, with the `hash64` of the bytes that were meant for it.
struct Written {
  Range range;
  u64 checksum = 0;
};

/// A draft that all ranks write. That of a remote target lies in the scratch folder. The
/// constructor, `share` and `publish` are collective.
class SharedDraft {
 public:
  /// Fails at once if the target cannot be written, or if a rank does not see its folder.
  SharedDraft(const Job& job, std::string target);
  ~SharedDraft();

  /// The name that the draft lies beside.
  const std::string& local_target() const { return local_target_; }
  /// Claims the room that rank 0 names, and opens the file on the other ranks.
  void share(u64 bytes);
  const File& file() const { return draft_ ? draft_->file() : *shared_; }
  /// With `durable`, the file is on disk before it takes its name. Where ranks span nodes, another
  /// node first reads back what this rank has `written`.
  void publish(bool durable, const std::vector<Written>& written = {});

 private:
  /// Collective. Opens rank 0's draft on the other ranks.
  void reach();
  /// Collective.
  void read_back(const std::vector<Written>& written) const;

  const Job& job_;
  std::string target_;
  std::string local_target_;
  std::string path_;
  std::optional<Draft> draft_;  ///< on rank 0
  std::optional<File> shared_;  ///< on the others
  std::optional<OnTermination> removal_;
  std::jthread heartbeat_;
};

}  // namespace corpuscat
