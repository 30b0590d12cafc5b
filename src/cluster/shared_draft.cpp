#include "cluster/shared_draft.hpp"

#include "base/paths.hpp"
#include "cluster/collectives.hpp"
#include "cluster/upload.hpp"
#include "storage/object_store.hpp"

namespace corpuscat {
namespace {

/// Throws DataError if `target` cannot become a file.
void check_target(const std::string& target) {
  const Status status = is_remote(target) ? Status{ENOENT} : status_of(target);
  if (status.kind == Status::Kind::kFolder || target.ends_with('/') || target == top_of(target))
    throw DataError(target, "", "a folder; name a file in it");
  if (status.error == 0 && status.kind != Status::Kind::kFile)
    throw DataError(target, "", "not a regular file");
  if (is_remote(target))
    store_of(target).abort_upload(target, store_of(target).begin_upload(target));
}

}  // namespace

SharedDraft::SharedDraft(const Job& job, std::string target)
    : job_(job), target_(std::move(target)) {
  fail_together(job.comm, [&] {
    if (!job.comm.is_root()) return;
    check_target(target_);
    const std::string local =
        is_remote(target_) ? join(job.memory.scratch(), name_of(target_)) : target_;
    sweep_drafts(local);
    path_ = absolute(draft_.emplace(local).path());
  });
  path_ = broadcast(job.comm, path_);
  // On every rank: a launcher may kill rank 0 outright, and signal only the rest.
  removal_.emplace([this] { std::remove(path_.c_str()); });
}

void SharedDraft::share(u64 bytes) {
  fail_together(job_.comm, [&] {
    if (draft_) return draft_->file().reserve(bytes);
    try {
      shared_.emplace(File::reopen(path_)).call_it(target_);
    } catch (const DataError& error) {
      throw DataError(is_remote(target_) ? job_.memory.scratch() : target_, "",
                      error.faults()[0].cause + "; all ranks must share this file system");
    }
  });
}

void SharedDraft::publish(bool durable) {
  // Ranks on other nodes read a draft that is to be uploaded.
  const bool flushes = is_remote(target_) ? job_.comm.local_size() < job_.comm.size() : durable;
  fail_together(job_.comm, [&] {
    if (flushes) file().flush();
    if (shared_) shared_->close();
  });
  if (is_remote(target_)) return upload(job_, path_, target_);
  fail_together(job_.comm, [&] {
    if (draft_) draft_->publish(durable);
  });
}

}  // namespace corpuscat
