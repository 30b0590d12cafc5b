#include "cluster/shared_draft.hpp"

#include "base/paths.hpp"
#include "cluster/collectives.hpp"

namespace corpuscat {

SharedDraft::SharedDraft(const Communicator& comm, std::string target)
    : comm_(comm), target_(std::move(target)) {
  fail_together(comm, [&] {
    if (!comm.is_root()) return;
    const Status status = status_of(target_);
    if (status.kind == Status::Kind::kFolder || target_.ends_with('/'))
      throw DataError(target_, "", "a folder; name a file in it");
    if (status.error == 0 && status.kind != Status::Kind::kFile)
      throw DataError(target_, "", "not a regular file");
    path_ = absolute(draft_.emplace(target_).path());
    remove_on_signal(path_);
  });
  path_ = broadcast(comm, path_);
  remove_on_signal(path_);  // A launcher may kill rank 0 outright, and signal only the rest.
}

SharedDraft::~SharedDraft() { remove_on_signal(""); }

void SharedDraft::share(u64 bytes) {
  fail_together(comm_, [&] {
    if (draft_) return draft_->file().reserve(bytes);
    try {
      shared_.emplace(File::reopen(path_)).call_it(target_);
    } catch (const DataError& error) {
      throw DataError(target_, "",
                      error.faults()[0].cause + "; all ranks must share this file system");
    }
  });
}

void SharedDraft::publish(bool durable) {
  fail_together(comm_, [&] {
    if (shared_ && durable) shared_->flush();
    if (shared_) shared_->close();
  });
  fail_together(comm_, [&] {
    if (draft_) draft_->publish(durable);
  });
}

}  // namespace corpuscat
