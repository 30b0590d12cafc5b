#include "support/build_request.hpp"

#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "inspect/verify.hpp"
#include "pipeline/continuation.hpp"
#include "recipe/resolve.hpp"
#include "recipe/settings.hpp"
#include "support/recipe_flags.hpp"

namespace corpuscat {
namespace {

/// Collective. What is copied from a catalog must not be damaged.
void check(const Job& job, const CatalogFile& catalog,
           std::initializer_list<const char*> prefixes) {
  for (const char* prefix : prefixes) {
    std::vector<Fault> faults = verify_catalog(job, catalog, prefix);
    fail_together(job.comm, [&] { throw_if_any(std::move(faults)); });
  }
}

void open_checked(const Job& job, const std::string& path,
                  std::initializer_list<const char*> prefixes,
                  std::optional<CatalogFile>& catalog) {
  fail_together(job.comm, [&] { catalog.emplace(path); });
  check(job, *catalog, prefixes);
}

}  // namespace

void BuildRequest::add_flags(Flags& flags) {
  flags.add("device", "NAME", "auto (default), cpu or cuda");
  add_data_flags(flags);
  add_run_flags(flags);
  flags.group("Earlier catalogs");
  flags.add("from", "OLD.h5", "Build the same bytes again, from its recipe and file table alone");
  flags.add("reuse", "OLD.h5", "Open only the shards that are new or changed since it was built");
  flags.add("continue", "OLD.h5",
            "Keep its training samples before --at-sample, and go on from there");
  flags.add("at-sample", "N", "How many samples the run has had");
}

BuildRequest::BuildRequest(const Job& job, const Flags& flags)
    : device(flags.text("device", "auto")) {
  if (device != "auto" && device != "cpu" && device != "cuda")
    throw UsageError(cat("--device: '", *device, "' is not auto, cpu or cuda"));
  if (flags.has("continue") != flags.has("at-sample"))
    throw UsageError("--continue and --at-sample go together");
  if (flags.has("reuse")) {
    open_checked(job, flags.required("reuse"), {"files/", "documents/", "location/"}, reused_);
    lineage.reused = &*reused_;
  }
  if (flags.has("from")) {
    rebuild(job, flags);
    return;
  }
  if (flags.has("continue")) {
    const u64 at_sample = *flags.count("at-sample", {1, kMostSamples + 1});
    open_checked(job, flags.required("continue"), {""}, earlier_);
    fail_together(job.comm, [&] { lineage.parent = &parent_.emplace(*earlier_, at_sample); });
  }
  const CatalogFile* fallback = earlier_ ? &*earlier_ : lineage.reused;
  recipe = recipe_from(
      job, flags, flags.positional().empty() ? "" : flags.only_positional("recipe"), {}, fallback);
  if (parent_) {
    lineage.has_megatron_sources = recipe.order == Order::kMegatron;
    fail_together(job.comm, [&] { fit_to_parent(recipe, *parent_); });
  }
  resolve_run(recipe);
}

void BuildRequest::rebuild(const Job& job, const Flags& flags) {
  const std::string extra = flags.first_given({"Data", "Run", "Megatron-style"});
  if (!flags.positional().empty() || !extra.empty() || flags.has("continue"))
    throw UsageError(cat("--from takes no ", extra.empty() ? "other recipe" : extra,
                         "; --reuse builds a changed recipe from an earlier scan"));
  open_checked(job, flags.required("from"),
               {"files/", "corpora/", "documents/excluded", "location/"}, earlier_);
  lineage.rebuilt = &*earlier_;
  const auto& manifest = earlier_->manifest();
  if (manifest.contains("ancestors")) check(job, *earlier_, {"splits/", "documents/"});
  fail_together(job.comm, [&] {
    resolve_data(recipe = stored_recipe(*earlier_), job.journal);
    if (!manifest.contains("ancestors")) return;
    // It has all that it kept of its parent.
    lineage.parent = &parent_.emplace(*earlier_, manifest["ancestors"].at(0).at("samples"));
    lineage.has_megatron_sources = recipe.order == Order::kMegatron;
    fit_to_parent(recipe, *parent_);
  });
  if (manifest.contains("order")) {
    resolve_run(recipe);
  } else {
    device.reset();
  }
}

}  // namespace corpuscat
