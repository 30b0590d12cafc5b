#include "scan/prober.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "formats/megatron.hpp"

namespace corpuscat {
namespace {

std::string data_path_of(const std::string& index_path) {
  return index_path.substr(0, index_path.size() - 4) + ".bin";
}

void require_file(const std::string& path, const Status& status, const char* if_missing) {
  if (status.kind == Status::Kind::kFile) return;
  if (status.error == 0) throw DataError(path, "", "not a regular file");
  throw DataError(
      path, "",
      status.error == ENOENT ? if_missing : cat("cannot open: ", system_reason(status.error)));
}

}  // namespace

Probe Prober::meet(const std::string& index_path, bool is_link) {
  Probe probe;
  probe.state = Probe::State::kIdentified;
  try {
    const std::string data_path = data_path_of(index_path);
    Status data = status_of(data_path, is_link);
    probe.may_have_other_names =
        is_link || data.kind == Status::Kind::kLink || data.has_other_names;
    if (data.kind == Status::Kind::kLink) data = status_of(data_path);
    if (probe.may_have_other_names) {
      const Status index = status_of(index_path);
      require_file(index_path, index, "missing: there is no such index, or it is a broken link");
      probe.identity[0] = index.identity;
    }
    require_file(data_path, data, "missing: its .idx is there, but this file is not");
    probe.identity[1] = data.identity;
    probe.facts.bytes = data.size;
  } catch (const DataError& error) {
    probe.faults = error.faults();
    probe.state = Probe::State::kDone;
    return probe;
  }
  if (!probe.may_have_other_names) finish(index_path, probe);
  return probe;
}

void Prober::finish(const std::string& index_path, Probe& probe) {
  probe.state = Probe::State::kDone;
  try {
    const File index = File::open(index_path);
    probe.identity[0] = index.status().identity;
    ShardDocuments documents;
    probe.facts =
        probe_megatron(index, data_path_of(index_path), probe.facts.bytes, *this, documents);
    const std::lock_guard lock(mutex_);
    probe.holder = static_cast<u32>(job_.comm.rank());
    probe.slot = static_cast<u32>(held_.size());
    held_.push_back(documents);
  } catch (const DataError& error) {
    probe.faults = error.faults();
  }
}

void* Prober::take_bytes(u64 bytes) {
  constexpr u64 kBlock = u64{32} << 20;
  bytes = ceil_div(bytes, 8) * 8;
  const std::lock_guard lock(mutex_);
  if (bytes > kBlock / 8) return blocks_.emplace_back(job_.memory.allocate(bytes)).get();
  if (bytes > spare_.size()) {
    // Blocks start small, so that a small job touches little memory.
    const u64 size = most(bytes, least(kBlock, u64{1} << least(16 + 2 * blocks_.size(), 32)));
    spare_ = {static_cast<std::byte*>(blocks_.emplace_back(job_.memory.allocate(size)).get()),
              size};
  }
  return std::exchange(spare_, spare_.subspan(bytes)).data();
}

}  // namespace corpuscat
