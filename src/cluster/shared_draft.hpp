#pragma once

#include <optional>

#include "base/termination.hpp"
#include "cluster/communicator.hpp"
#include "cluster/job.hpp"
#include "storage/draft.hpp"

namespace corpuscat {

/// A draft that all ranks write. That of a remote target lies in the scratch folder. Every call but
/// `path` and `file` is collective.
class SharedDraft {
 public:
  /// Rank 0 creates it, so this fails at once if the target cannot be written.
  SharedDraft(const Job& job, std::string target);

  const std::string& path() const { return path_; }
  /// Claims the room that rank 0 names, and opens the file on the other ranks.
  void share(u64 bytes);
  const File& file() const { return draft_ ? draft_->file() : *shared_; }
  /// With `durable`, the file is on disk before it takes its name.
  void publish(bool durable);

 private:
  const Job& job_;
  std::string target_;
  std::string path_;
  std::optional<Draft> draft_;  ///< on rank 0
  std::optional<File> shared_;  ///< on the others
  std::optional<OnTermination> removal_;
};

}  // namespace corpuscat
