#include "pipeline/build.hpp"

#include "base/paths.hpp"
#include "base/text.hpp"
#include "index/choose_device.hpp"
#include "pipeline/file_arrays.hpp"
#include "pipeline/megatron_facts.hpp"
#include "pipeline/split_arrays.hpp"
#include "plan/native.hpp"
#include "recipe/to_json.hpp"
#include "scan/scan.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json start_manifest(CatalogWriter& writer, const Recipe& recipe) {
  writer.add_text("location/recipe", text_of(to_json(recipe)));
  return {{"format_version", kFormatVersion},
          {"features", Json::array()},
          {"tokenizer", to_json(recipe.tokenizer)},
          {"splits", Json::array()}};
}

/// Refuses a budget that cannot fit before any time is spent on it.
void check_room(const Job& job, const Recipe& recipe, const std::string& path) {
  constexpr u64 kFewestBytesPerSample = 3;
  const u64 samples = recipe.order == Order::kNative ? recipe.samples[0].value_or(0) : 0;
  fail_together(job.comm, [&] {
    const auto room =
        job.comm.is_root() ? free_space(std::string(parent_of(absolute(path)))) : std::nullopt;
    if (!room || samples * kFewestBytesPerSample <= *room) return;
    throw DataError(path, "",
                    cat("cannot make room for ", counted(samples, "sample"), " in ",
                        counted(*room, "byte"), ": ", system_reason(ENOSPC)));
  });
}

Inventory timed_scan(const Job& job, const Recipe& recipe) {
  job.journal.lap("start");
  Inventory inventory = scan(job, recipe);
  job.journal.lap("scan");
  return inventory;
}

}  // namespace

void build_catalog(const Job& job, const Recipe& recipe, const std::string& device_choice,
                   const Output& output) {
  const std::unique_ptr<Device> device = choose_device(job, device_choice);
  CatalogWriter writer(job, output.path, output.durable);
  check_room(job, recipe, output.path);
  job.journal.note(cat("building on ", counted(job.comm.size(), "rank"), " of ",
                       counted(job.threads, "thread"), ", ", device->name()));
  Inventory inventory = timed_scan(job, recipe);

  Json manifest = start_manifest(writer, recipe);
  std::unique_ptr<Ordering> ordering;
  if (recipe.order == Order::kNative) {
    ordering = std::make_unique<NativeOrdering>(job, *device, recipe, inventory);
  } else {
    fail_together(job.comm, [&] { make_shards_corpora(inventory, job.journal); });
    auto megatron = std::make_unique<MegatronOrdering>(job, *device, recipe, inventory);
    writer.add_text("location/megatron", text_of(megatron_facts(recipe, inventory, *megatron)));
    ordering = std::move(megatron);
  }
  const FileArrays files(writer, inventory, manifest);
  manifest["features"].push_back(recipe.packs ? "packing:concat" : "packing:none");
  manifest.update({{"order", recipe.order == Order::kNative ? "native" : "megatron"},
                   {"seed", recipe.seed},
                   {"extra_token", recipe.extra_token}});
  std::vector<SplitSinks> sinks;
  for (const SplitPlan& plan : ordering->splits())
    sinks.push_back(declare_split(writer, inventory, plan, manifest));
  writer.lay_out(std::move(manifest));

  files.write(job);
  job.journal.lap("tables");
  for (u64 s = 0; s < sinks.size(); ++s) {
    ordering->splits()[s].blend.write(job, 0, sinks[s].corpus_index, sinks[s].corpus_sample);
    job.journal.lap("blend");
    ordering->write(s, sinks[s].packing, sinks[s].shuffle);
  }
  writer.publish();
  job.journal.lap("publish");
}

void scan_to_catalog(const Job& job, const Recipe& recipe, const Output& output) {
  CatalogWriter writer(job, output.path, output.durable);
  const Inventory inventory = timed_scan(job, recipe);
  Json manifest = start_manifest(writer, recipe);
  const FileArrays files(writer, inventory, manifest);
  writer.lay_out(std::move(manifest));
  files.write(job);
  job.journal.lap("tables");
  writer.publish();
  job.journal.lap("publish");
}

}  // namespace corpuscat
