#include "scan/prober.hpp"

#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/hash.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/content_sample.hpp"
#include "formats/formats.hpp"
#include "storage/content_hash.hpp"

namespace corpuscat {
namespace {

u64 joined(u64 first, u64 second) {
  const std::array both = {first, second};
  return hash64(both.data(), sizeof both);
}

void require_file(const std::string& path, const Status& status, const char* if_missing) {
  if (status.kind == Status::Kind::kFile) return;
  if (status.error == 0) throw DataError(path, "", "not a regular file");
  throw DataError(path, "",
                  status.error == ENOENT ? if_missing : cat("cannot open: ", status.reason()));
}

void identify_megatron(const Lead& lead, bool is_link, const std::optional<File>& opened,
                       Probe& probe) {
  const std::string data_path = lead.data_path(probe);
  Status data = opened ? opened->status() : status_of(data_path, is_link);
  probe.may_have_other_names = is_link || data.kind == Status::Kind::kLink || data.has_other_names;
  if (data.kind == Status::Kind::kLink) data = status_of(data_path);
  probe.identity = data.identity;
  if (probe.may_have_other_names) {
    const Status index = status_of(lead.path);
    require_file(lead.path, index, "missing: there is no such index, or it is a broken link");
    probe.identity = joined(data.identity, index.identity);
  }
  require_file(data_path, data, "missing: its .idx is there, but this file is not");
  if (!opened) require_readable(data_path, data);
  probe.stamp = data.stamp;
  probe.facts.bytes = data.size;
}

void identify_file(const Lead& lead, Probe& probe) {
  Status status = status_of(lead.path);
  probe.is_zipped = !lead.entry.empty() && status.error == ENOENT;
  if (probe.is_zipped) status = status_of(lead.data_path(probe));
  require_file(
      lead.data_path(probe), status,
      !lead.entry.empty() ? "missing, though an index.json lists it" : "missing, or a broken link");
  probe.may_have_other_names = true;
  probe.identity = joined(probe.identity, status.identity);
}

}  // namespace

std::string Lead::data_path(const Probe& probe) const {
  if (is_megatron()) return path.substr(0, path.size() - 4) + ".bin";
  if (!probe.is_zipped) return path;
  const auto shard = nlohmann::json::parse(entry, nullptr, false);
  const auto zip = shard.is_object() ? shard.value("zip_data", nlohmann::json()) : nlohmann::json();
  const std::string name = zip.is_object() ? zip.value("basename", "") : "";
  return name.empty() || name.find('/') != std::string::npos ? path : join(parent_of(path), name);
}

Prober::Prober(const Job& job, bool hashes, const Memo* memo, const std::string& checkpoint)
    : job_(job),
      hashes_(hashes),
      documents_([&job](u64 bytes) { return job.memory.allocate(bytes); }) {
  if (memo != nullptr) memos_.push_back(memo);
  if (!checkpoint.empty() && !checkpoint_.emplace(checkpoint).is_empty())
    memos_.push_back(&*checkpoint_);
}

u32 Prober::number_of(const ShardOptions& options) {
  const auto number = static_cast<u32>(std::ranges::find(options_, options) - options_.begin());
  if (number == options_.size()) options_.push_back(options);
  return number;
}

Probe Prober::meet(const Lead& lead, bool is_link) {
  Probe probe{.options = lead.options, .state = Probe::State::kIdentified};
  try {
    std::optional<File> data;
    if (lead.is_megatron()) {
      // Where the data is sure to be read, opening it saves a `stat`. A hash takes so long that the
      // `stat` is worth its cost, as it shows a writer at work.
      if (!is_link && memos_.empty() && !hashes_)
        data = File::open_unless_link(lead.data_path(probe));
      identify_megatron(lead, is_link, data, probe);
    } else {
      probe.identity = lead.options;  // Under other options, a file has other documents.
      if (is_link) identify_file(lead, probe);
    }
    if (!probe.may_have_other_names) finish(lead, probe, std::move(data));
  } catch (const DataError& error) {
    keep_faults(lead, error, probe);
  }
  return probe;
}

/// `status` is that of the file that the probe opens. `data` and `index` may be null.
u64 Prober::stamp_of(const Lead& lead, const Probe& probe, const Status& status, const File* data,
                     const File* index) const {
  // Without the path, a file could pass for another that was written at the same moment.
  thread_local std::string facts;
  facts = lead.path;
  const auto add = [&](u64 value) {
    facts.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  // Whole seconds cannot prove that a file is unchanged, so some of its bytes count too.
  const auto add_sample = [&](const std::string& path, const File* opened) {
    add(opened != nullptr ? sample_bytes(*opened) : sample_bytes(File::open(path)));
  };
  add(status.stamp);
  add(probe.stamp);
  if (status.has_coarse_times) {
    add_sample(lead.data_path(probe), data);
    if (lead.is_megatron()) add_sample(lead.path, index);
  }
  const ShardOptions& options = options_[lead.options];
  add(options.eod_id.value_or(UINT64_MAX));
  add(options.vocab_size.value_or(UINT64_MAX));
  if (!lead.is_megatron()) {
    for (const auto* column : {&options.token_column, &options.text_column})
      facts += *column ? **column + '\1' : "\2";
    add(options.token_type
            ? static_cast<u64>(*options.token_type) + (options.is_type_inferred ? 256 : 0)
            : 0);
    add(options.bos_id.value_or(UINT64_MAX));
    facts += lead.entry;
    for (const std::string& path : side_files_of(lead.path)) {
      const Status side = status_of(path);
      add(side.stamp + side.error);
      if (side.has_coarse_times) add_sample(path, nullptr);
    }
  }
  return hash64(facts.data(), facts.size());
}

void Prober::identify(const Lead& lead, const Status& status, u64 stamp, Probe& probe) {
  probe.stamp = stamp;
  if (probe.may_have_other_names) return;  // `meet` has looked at this file.
  probe.identity = joined(probe.identity, status.identity);
  probe.may_have_other_names = !lead.is_megatron() && status.has_other_names;
}

std::optional<Probed> Prober::recall(const Lead& lead, Probe& probe) {
  if (memos_.empty()) return std::nullopt;
  const std::string path = probe.is_zipped ? lead.data_path(probe) : lead.path;
  const Status status = status_of(path);
  if (status.kind != Status::Kind::kFile) return std::nullopt;
  require_readable(path, status);  // Another user may have made the earlier scan.
  const u64 stamp = stamp_of(lead, probe, status, nullptr, nullptr);
  for (const Memo* memo : memos_) {
    auto probed = memo->recall(stamp, *this);
    if (!probed || (hashes_ && probed->facts.content_hash == 0)) continue;
    identify(lead, status, stamp, probe);
    probe.is_recalled = true;
    return probed;
  }
  // A memo knows a file by one path, which may be another hard link to it. `settle` finds that.
  if (status.has_other_names && !lead.is_megatron() && !probe.may_have_other_names) {
    identify(lead, status, probe.stamp, probe);
    probe.state = Probe::State::kIdentified;
  }
  return std::nullopt;
}

Probed Prober::read(const Lead& lead, Probe& probe, std::optional<File> opened) {
  std::optional<File> index;
  if (lead.is_megatron()) index = File::open(lead.path);
  const File data = opened ? std::move(*opened) : File::open(lead.data_path(probe));
  if (index) probe.stamp = data.status().stamp;
  const Status& status = (index ? *index : data).status();
  identify(lead, status, stamp_of(lead, probe, status, &data, index ? &*index : nullptr), probe);
  const bool has_grown = index && data.status().size != probe.facts.bytes;  // since its `stat`
  const auto check = [&] {
    for (const File* file : {&data, index ? &std::as_const(*index) : nullptr}) {
      if (file != nullptr && (has_grown || file->has_changed()))
        throw DataError(file->path(), "", "it changed while it was being read");
    }
  };
  Probed probed;
  try {
    probed = probe_shard(data, index ? &*index : nullptr, lead.entry,
                         {options_[lead.options], *this, job_.threads});
    if (hashes_) probed.facts.content_hash = content_hash(data);
  } catch (const DataError&) {
    check();  // That would be the true cause.
    throw;
  }
  // A small index is read in the call after its opening, which leaves no time for a change.
  if (hashes_ || has_grown || !index || index->status().size > kSmallIndexBytes) check();
  if (checkpoint_) checkpoint_->add(probe.stamp, probed);
  return probed;
}

void Prober::finish(const Lead& lead, Probe& probe, std::optional<File> data) {
  probe.state = Probe::State::kDone;
  try {
    std::optional<Probed> probed = recall(lead, probe);
    if (probe.state == Probe::State::kIdentified) return;
    if (!probed) probed = read(lead, probe, std::move(data));
    probe.facts = probed->facts;
    probe.holder = static_cast<u32>(job_.comm.rank());
    probe.remark = remark_for(probed->column);
    if (probed->reused_row) {
      probe.home = Probe::Home::kReused;
      probe.row = *probed->reused_row;
    } else if (probe.facts.is_packed) {
      probe.held = probed->documents.lengths.data();
    } else {
      probe.held = new (take<ShardDocuments>(1).data()) ShardDocuments(probed->documents);
    }
  } catch (const DataError& error) {
    keep_faults(lead, error, probe);
  }
}

ShardDocuments Prober::documents(const Probe& probe) {
  if (!probe.facts.is_packed) return *static_cast<const ShardDocuments*>(probe.held);
  return {{static_cast<u32*>(probe.held), probe.facts.documents}, {}};
}

void Prober::keep_faults(const Lead& lead, const DataError& error, Probe& probe) {
  const std::string stem = lead.path.substr(0, lead.path.rfind('.') + 1);
  std::vector<Fault> faults = error.faults();
  for (Fault& fault : faults) {
    if (!stem.empty() && fault.path.starts_with(stem)) fault.path.erase(0, stem.size() - 1);
  }
  const std::lock_guard lock(mutex_);
  probe.state = Probe::State::kBad;
  probe.holder = static_cast<u32>(job_.comm.rank());
  probe.remark = static_cast<u32>(remarks_.size());
  remarks_.push_back({"", std::move(faults)});
}

u32 Prober::remark_for(const std::string& column) {
  if (column.empty()) return 0;
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = columns_.try_emplace(column, remarks_.size());
  if (is_new) remarks_.push_back({column, {}});
  return place->second;
}

std::vector<Remark> Prober::end() {
  if (checkpoint_) checkpoint_->finish();
  return std::move(remarks_);
}

}  // namespace corpuscat
