#include "export/megatron_check.hpp"

#include <filesystem>
#include <set>
#include <unordered_set>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "export/python_json.hpp"
#include "recipe/text_file.hpp"

namespace corpuscat {
namespace {

using Json = MegatronRun::Json;
namespace fs = std::filesystem;

Json parse(const std::string& text, const std::string& origin) {
  const auto shallow = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 32) throw DataError(origin, "", "nested too deeply");
    return true;
  };
  try {
    Json value = Json::parse(text, shallow);
    if (!value.is_object()) throw DataError(origin, "", "expected a JSON object");
    return value;
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw DataError(origin, "", cat("not JSON: ", what.substr(what.find("] ") + 2)));
  }
}

struct Difference {
  std::string field;
  std::string text;
};

void compare(const Json& theirs, const Json& ours, const std::string& field,
             std::vector<Difference>& found) {
  if (python_json(theirs) == python_json(ours)) return;
  const u64 before = found.size();
  if (theirs.is_object() && ours.is_object()) {
    Json keys = ours;
    keys.update(theirs);
    for (const auto& entry : keys.items()) {
      compare(theirs.value(entry.key(), Json("(absent)")),
              ours.value(entry.key(), Json("(absent)")),
              field + (field.empty() ? "" : ".") + entry.key(), found);
    }
    if (found.size() == before) found.push_back({field, "has the same keys in another order"});
  } else if (theirs.is_array() && ours.is_array() && theirs.size() == ours.size()) {
    for (u64 i = 0; i < ours.size() && found.size() == before; ++i)
      compare(theirs[i], ours[i], field, found);
  } else {
    const auto shown = [](const Json& value) {
      return value.is_array() ? cat("a list of ", value.size()) : value.dump();
    };
    found.push_back(
        {field, cat("is ", shown(theirs), " in Megatron, and ", shown(ours), " in the export")});
  }
}

/// Scores how well one of the run's datasets matches a description: by kind and split, then by
/// path.
u64 likeness(const Json& theirs, const Json& ours) {
  const auto same = [&](const char* key) {
    return theirs.contains(key) && ours.contains(key) && theirs[key] == ours[key];
  };
  if (!same("class")) return 0;
  if (!ours.contains("dataset_path")) return same("split") ? 2 : 1;
  u64 common = 0;
  if (theirs.contains("dataset_path") && theirs["dataset_path"].is_string()) {
    const auto& a = theirs["dataset_path"].get_ref<const std::string&>();
    const auto& b = ours["dataset_path"].get_ref<const std::string&>();
    common = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  }
  return 1 + (same("index_split") ? u64{1} << 32 : 0) + 2 * common + (same("num_samples") ? 1 : 0);
}

}  // namespace

Json read_json_argument(const std::string& argument) {
  if (trim(argument).starts_with('{')) return parse(argument, "--tokenizer-json");
  return parse(read_text_file(argument, u64{1} << 20), argument);
}

std::vector<Description> read_descriptions(const std::string& path) {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, std::string>> files;
  if (!fs::is_directory(path, error)) files.emplace_back(fs::file_time_type(), path);
  for (const auto& entry : fs::directory_iterator(path, error)) {
    if (entry.path().string().ends_with("-description.txt"))
      files.emplace_back(entry.last_write_time(error), entry.path());
  }
  std::ranges::sort(files, std::greater());
  std::vector<Description> descriptions;
  for (const auto& [time, file] : files)
    descriptions.push_back({file, parse(read_text_file(file, u64{1} << 30), file)});
  return descriptions;
}

std::vector<Fault> explain_misses(const MegatronRun& run,
                                  const std::vector<Description>& descriptions) {
  constexpr u64 kMostExplained = 64;
  std::unordered_set<std::string> ours;
  for (const auto& dataset : run.datasets) ours.insert(python_json(dataset.identity));
  std::vector<Fault> faults;
  std::set<std::string> named;
  u64 explained = 0;
  for (const Description& description : descriptions) {
    if (ours.contains(python_json(description.identity))) continue;
    if (++explained > kMostExplained) break;
    const auto nearest = std::ranges::max_element(run.datasets, {}, [&](const auto& dataset) {
      return likeness(description.identity, dataset.identity);
    });
    std::vector<Difference> differences;
    if (likeness(description.identity, nearest->identity) == 0) {
      differences.push_back({"class", cat("is ", description.identity.value("class", Json()).dump(),
                                          " in Megatron, and the export has none")});
    } else {
      compare(description.identity, nearest->identity, "", differences);
    }
    for (auto& [field, text] : differences) {
      if (field.starts_with("datasets.")) field.erase(0, field.find('.') + 1);
      if (named.insert(field).second)
        faults.push_back(
            {description.path, "", cat("Megatron misses the cache: ", field, " ", text)});
    }
  }
  return faults;
}

}  // namespace corpuscat
