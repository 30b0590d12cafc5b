#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "storage/file.hpp"

namespace corpuscat {

/// A file under a temporary name beside its target. It is removed unless it is published, so the
/// target is always the old file or the whole new one.
class Draft {
 public:
  /// Creates the file. Errors name the target.
  explicit Draft(const std::string& target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::string& path() const { return path_; }
  const File& file() const { return file_; }

  /// Tells other hosts that the draft is in use. An owner that may not write for long calls it
  /// at this interval.
  void touch() const;
  static constexpr std::chrono::minutes kTouchInterval{1};

  /// Closes the file and renames it. With `durable`, both are on disk when this returns.
  void publish(bool durable);

 private:
  std::string target_;
  std::string path_;
  File file_;
  int lock_;  ///< This descriptor holds the lock after the file is closed.
  bool published_ = false;
};

/// Writes a small file through a draft, and makes its folder if there is none.
void save_text(const std::string& path, std::string_view text, bool durable = true);

/// Does the same for a file that `next_piece` gives piece by piece, until it returns an empty one.
/// Only a remote file is held in memory as a whole.
void save_pieces(const std::string& path, const std::function<std::string_view()>& next_piece,
                 bool durable = true);

/// Removes the drafts that killed processes left for `target`, or for any file in the folder if
/// `target` ends in a slash. It needs no file locks, which may be missing, or local to each node.
/// A draft's name has its owner, so the owner's host knows whether that is alive. Other hosts
/// wait until the draft has been left alone for an hour.
void sweep_drafts(const std::string& target);

/// Removes every draft in a folder. It is for a caller that knows of no other writer there.
void remove_drafts(const std::string& folder);

}  // namespace corpuscat
