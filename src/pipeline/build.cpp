#include "pipeline/build.hpp"

#include "base/paths.hpp"
#include "base/text.hpp"
#include "catalog/array_names.hpp"
#include "catalog/describe.hpp"
#include "formats/formats.hpp"
#include "index/choose_device.hpp"
#include "lineage/stored_recipe.hpp"
#include "pipeline/megatron_facts.hpp"
#include "pipeline/native.hpp"
#include "pipeline/split_arrays.hpp"
#include "plan/content_split.hpp"
#include "recipe/to_json.hpp"
#include "scan/checkpoint.hpp"
#include "scan/stamps.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

/// Refuses a budget that cannot fit before any time is spent on it.
void check_room(const Job& job, const Recipe& recipe, const std::string& path) {
  constexpr u64 kFewestBytesPerSample = 3;
  u64 samples = recipe.order == Order::kNative ? recipe.samples[0].value_or(0) : 0;
  for (const Phase& phase : recipe.phases) samples += phase.samples.value_or(0);
  fail_together(job.comm, [&] {
    const auto room = job.comm.is_root()
                          ? free_space(is_remote(path) ? job.memory.scratch()
                                                       : std::string(parent_of(absolute(path))))
                          : std::nullopt;
    if (!room || samples * kFewestBytesPerSample <= *room) return;
    throw DataError(path, "",
                    cat("cannot make room for ", counted(samples, "sample"), " in ",
                        counted(*room, "byte"), ": ", system_reason(ENOSPC)));
  });
}

/// Each catalog that the run goes back to, the parent first, with the samples that it shares.
Json ancestors_of(const Parent& parent) {
  Json ancestors = {
      {{"snapshot_id", parent.catalog().snapshot_id()}, {"samples", parent.at_sample()}}};
  for (Json older : parent.catalog().manifest().value("ancestors", Json::array())) {
    older["samples"] = least(older.at("samples"), parent.at_sample());
    ancestors.push_back(std::move(older));
  }
  return ancestors;
}

}  // namespace

Build::Build(const Job& job, Recipe& recipe, const std::optional<std::string>& device,
             const Output& output, const Lineage& lineage)
    : job_(job),
      recipe_(recipe),
      output_(output),
      lineage_(lineage),
      device_(device ? choose_device(job, *device) : nullptr),
      writer_(job) {
  if (!output.path.empty()) {
    if (role_of(name_of(output.path)) != Role::kStray)
      throw DataError(output.path, "", "a catalog must not have the name of a shard");
    writer_.open(output.path, output.durable, output.stripe);
    check_room(job, recipe, output.path);
    if (device_)
      job.journal.note(cat("building on ", counted(job.comm.size(), "rank"), " of ",
                           counted(job.threads, "thread"), ", ", device_->name()));
  }
  job.journal.lap("start");
  take_inventory();
  job.journal.lap("scan");
  if (device_ && recipe.splits_by_content.value_or(false)) split_by_content();
  job.journal.progress.begin("plan");
  if (device_) plan_splits();
  declare();
}

std::string Build::checkpoint() const {
  return output_.path.empty()
             ? ""
             : join(job_.memory.scratch(), cat(".", name_of(output_.path).substr(0, 200), ".scan"));
}

void Build::take_inventory() {
  job_.journal.progress.begin("scan", "files", job_.comm.size());
  const Parent* parent = lineage_.parent;
  std::optional<CatalogMemo> memo;
  std::optional<FileTable> pinned;
  fail_together(job_.comm, [&] {
    if (lineage_.reused != nullptr) memo.emplace(*lineage_.reused, job_.journal);
    if (lineage_.rebuilt != nullptr) pinned.emplace(*lineage_.rebuilt, lineage_.moved_roots);
  });
  const auto arrange = [&](Inventory& inventory) {
    if ((device_ && recipe_.order == Order::kMegatron) || lineage_.has_megatron_sources)
      fail_together(job_.comm, [&] { make_shards_corpora(inventory, job_.journal); });
    inheritance_ = inherit(job_, lineage_, recipe_, inventory);
  };
  inventory_ = scan(job_, recipe_,
                    {memo ? &*memo : nullptr, checkpoint(), pinned ? &*pinned : nullptr, arrange,
                     parent != nullptr ? &parent->files() : nullptr});
}

void Build::split_by_content() {
  // A shard need not be read if an earlier catalog has dealt it by the same shares, and its stamp
  // says that it has not been touched since. A content sample would miss a small edit.
  const Parent* parent = lineage_.parent;
  const CatalogFile* earlier = parent != nullptr ? &parent->catalog() : lineage_.reused;
  std::optional<CatalogMemo> memo;
  fail_together(job_.comm, [&] {
    if (lineage_.rebuilt == nullptr && earlier != nullptr &&
        earlier->has(arrays::kDocumentsSplit) &&
        split_bounds(stored_recipe(*earlier)) == split_bounds(recipe_))
      memo.emplace(*earlier, job_.journal);
  });
  const auto stored = [&](u64 s) -> StoredSplits {
    const Probe& probe = *inventory_.shards[s].probe;
    if (parent != nullptr && (parent->is_rebuilt() || probe.home == Probe::Home::kParent)) {
      const u64 row = probe.home == Probe::Home::kParent ? probe.row : inheritance_.parent_rows[s];
      if (row != kNoRow)
        return {&parent->files().document_split, parent->files().first_document[row]};
    }
    const std::optional<u64> row = memo ? memo->row_with(probe.stamp) : std::nullopt;
    if (!row) return {};
    return {&memo->files().document_split, memo->files().first_document[*row]};
  };
  inventory_.splits = corpuscat::split_by_content(job_, recipe_, inventory_, stored);
  job_.journal.lap("split");
}

Json Build::changes() const {
  if (lineage_.parent == nullptr || lineage_.rebuilt != nullptr || !job_.comm.is_root()) return {};
  return describe_changes(*lineage_.parent, recipe_, inventory_, inheritance_.changes, splits_[0]);
}

void Build::plan_splits() {
  splits_ = recipe_.order == Order::kNative
                ? plan_native(job_, *device_, recipe_, inventory_, lineage_.parent)
                : megatron_.emplace(job_, *device_, recipe_, inventory_).take_splits();
}

void Build::declare() {
  // On a rebuild in the same place, copy these as they are: the paths as typed cannot be recovered.
  const CatalogFile* rebuilt = lineage_.rebuilt;
  const bool copies = rebuilt != nullptr && !Relocation(*rebuilt, lineage_.moved_roots).moves_any();
  const auto add_location = [&](const std::string& name, const Json& value) {
    writer_.add_text(name, copies ? std::string(rebuilt->array(name).bytes()) : json_line(value));
  };
  // A catalog from before content samples is rebuilt to the same bytes, so without them.
  const bool has_samples = rebuilt == nullptr || rebuilt->has(arrays::kLocationSample);
  Json recipe = to_json(recipe_);
  if (lineage_.has_megatron_sources) recipe["order"] = "megatron";
  add_location(arrays::kLocationRecipe, recipe);
  if (megatron_)
    add_location(arrays::kLocationMegatron,
                 megatron_facts(recipe_, inventory_, splits_, *megatron_));

  manifest_ = {{"format_version", kFormatVersion},
               {"features", Json::array()},
               {"tokenizer", to_json(recipe_.tokenizer)},
               {"splits", Json::array()}};
  const Parent* parent = lineage_.parent;
  if (parent != nullptr) {
    manifest_["ancestors"] = lineage_.rebuilt != nullptr
                                 ? lineage_.rebuilt->manifest().at("ancestors")
                                 : ancestors_of(*parent);
    if (parent->splits_by_range()) manifest_["split_by"] = "range";
    if (recipe_.keeps_validation) manifest_["keeps_validation"] = true;
    if (!recipe_.phases.empty() && has_samples)
      writer_.add_table(arrays::kLocationPhaseStart, recipe_.phases.size(),
                        [this](u64 i) { return splits_[0].phase_starts[i]; });
  }
  const bool has_splits = device_ && recipe_.splits_by_content.value_or(false);
  if (has_splits) manifest_["split_by"] = "content";
  files_.emplace(writer_, inventory_, FileArrays::Extras{recipe_.hashes, has_samples, has_splits},
                 manifest_);
  if (!device_) return;
  manifest_.update({{"order", megatron_ ? "megatron" : "native"},
                    {"seed", recipe_.seed},
                    {"extra_token", parent != nullptr
                                        ? parent->catalog().manifest().at("extra_token").get<bool>()
                                        : recipe_.extra_token}});
  if (recipe_.shuffle_block != 0) manifest_["shuffle_block"] = recipe_.shuffle_block;
  for (const SplitPlan& plan : splits_)
    sinks_.push_back(declare_split(writer_, inventory_, plan, manifest_));
}

void Build::write() {
  writer_.lay_out(std::move(manifest_));
  files_->write(job_);
  job_.journal.lap("tables");
  for (u64 s = 0; s < splits_.size(); ++s) {
    for (u64 k = 0; k < sinks_[s].size(); ++k)
      std::exchange(splits_[s].segments[k].write, nullptr)(sinks_[s][k]);
  }
  const std::string snapshot_id = writer_.seal();
  const CatalogFile* rebuilt = lineage_.rebuilt;
  fail_together(job_.comm, [&] {
    if (rebuilt == nullptr || snapshot_id == rebuilt->snapshot_id()) return;
    throw DataError(
        rebuilt->path(), "",
        cat("its shards seem unchanged, but its recipe now gives snapshot ", snapshot_id,
            "; a shard may have been edited, or a link may lead elsewhere"));
  });
  job_.journal.progress.begin("publish");
  writer_.publish();
  if (job_.comm.is_root()) {
    save_stamps(output_.path, snapshot_id, inventory_, job_.journal);
    Checkpoint::discard(checkpoint());
  }
  job_.journal.lap("publish");
}

}  // namespace corpuscat
