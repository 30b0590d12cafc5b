#include <iostream>

#include "base/text.hpp"
#include "catalog/describe.hpp"
#include "commands.hpp"
#include "index/choose_device.hpp"
#include "pipeline/forecast.hpp"
#include "pipeline/warnings.hpp"
#include "support/build_request.hpp"
#include "support/launch.hpp"
#include "support/strict.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

Json forecast_run(const Job& job, BuildRequest& request, const std::string& arguments) {
  Recipe& recipe = request.recipe;
  const Lineage& lineage = request.lineage;
  const std::unique_ptr<Device> device = choose_device(job, request.device);
  const ScannedData data = scan_for_run(job, *device, recipe, lineage, std::nullopt);
  const OrderedSplits splits = order_splits(job, *device, recipe, data.inventory, lineage);
  CatalogBuilder catalog(job, recipe, lineage);
  catalog.declare_run(data.inventory, splits);
  job.journal.close();
  return forecast(job, {recipe, lineage, data, splits.plans, request.readers},
                  catalog.planned_bytes(), arguments);
}

Json forecast_scan(const Job& job, BuildRequest& request, const std::string& arguments) {
  const ScannedData data = scan_files(job, request.recipe, request.lineage, std::nullopt);
  CatalogBuilder catalog(job, request.recipe, request.lineage);
  catalog.declare_scan(data.inventory);
  job.journal.close();
  return forecast(job, {request.recipe, request.lineage, data, {}}, catalog.planned_bytes(),
                  arguments);
}

}  // namespace

int run_plan(const Words& words) {
  Flags flags(
      "plan", "[RECIPE.yaml] [OPTION...]",
      "Say what `build` would do with the same arguments, and what it needs. Nothing is written.");
  BuildRequest::add_flags(flags);
  add_output_flags(flags);
  add_strict_flag(flags);
  return launch(flags, words, [&](const Job& job) {
    BuildRequest request(job, flags);
    std::string arguments;
    for (const std::string& word : words)
      arguments += word == "--json" ? "" : " " + shell_word(word);
    if (!flags.has("output")) arguments += " -o catalog.h5";
    Json facts = request.rebuilds_scan ? forecast_scan(job, request, arguments)
                                       : forecast_run(job, request, arguments);
    check_strictly(job, flags, job.comm.is_root() ? facts["warnings"].get<Words>() : Words());
    if (!job.comm.is_root()) return;
    if (flags.is_on("json")) facts["warnings"] = all_warnings(job.journal, facts["warnings"]);
    std::cout << (flags.is_on("json") ? json_text(facts) : forecast_text(facts));
  });
}

}  // namespace corpuscat
