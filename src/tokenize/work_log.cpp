#include "tokenize/work_log.hpp"

#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/hash.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "cluster/spread.hpp"
#include "formats/token_tree.hpp"
#include "storage/draft.hpp"
#include "storage/folder.hpp"

namespace corpuscat {

// Users keep these files, so a member may be added here only with a default for older ones.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, begin, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordPart, range, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Input, path, bytes, sample, identity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputSlice, input, part)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TaskPosition, slice, row)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenizeCounts, documents, tokens, text_bytes, empty, converted,
                                   without_eod, skipped, damaged, kept_columns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WrittenShard, counts, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenizeTask, folder, number, run, shard_bytes, reading, slices,
                                   shards, rows, lines, row_offset, line_offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TreeState, base, finished_runs, folders, pending_inputs)

namespace {

constexpr u64 kWorkLogVersion = 1;

template <class T>
T load_entry(const std::string& path) try {
  const auto entry = nlohmann::json::parse(File::open(path).read_all());
  if (entry.at("version") != kWorkLogVersion)
    throw DataError(path, "", "a later corpuscat wrote it, and is needed to go on");
  return entry.get<T>();
} catch (const nlohmann::json::exception& error) {
  const std::string_view what = error.what();
  throw DataError(path, "",
                  cat("damaged, so the tree cannot be resumed or added to: ",
                      what.substr(what.find("] ") + 2)));
}

void save_entry(const std::string& path, nlohmann::json entry, bool durable) {
  entry["version"] = kWorkLogVersion;
  Draft draft(path);  // `save_text` would list the whole folder for each task.
  draft.file().write(0, entry.dump() + '\n');
  draft.publish(durable);
}

struct LoadedTask {
  TokenizeTask task;
  std::vector<Fault> faults;

  void fields(auto& archive) { archive(task, faults); }
};

LoadedTask load_task(const std::string& path) try {
  auto task = load_entry<TokenizeTask>(path);
  const std::vector<std::string_view> names = split_at(task.folder, '/');
  if (task.slices.empty() || task.shard_bytes == 0 || std::ranges::count(names, "..") != 0 ||
      std::ranges::any_of(task.shards, [&](const WrittenShard& shard) {
        return shard.end.slice > task.slices.size();
      }))
    throw DataError(path, "", "damaged, so the tree cannot be resumed or added to");
  return {std::move(task)};
} catch (const DataError& error) {
  return {{}, error.faults()};
}

}  // namespace

std::string WorkLog::folder() const { return join(output_, kWorkLogName); }

std::string WorkLog::stem_of(const TokenizeTask& task) const {
  Hasher hasher;
  hasher.add(task.folder);
  return join(folder(), cat("tasks/", hasher.hex128(), "-", task.number));
}

std::string WorkLog::skipped_path(const TokenizeTask& task, u64 shard) const {
  return cat(stem_of(task), "-", shard, ".skipped");
}

void WorkLog::prepare() const {
  make_folders(join(folder(), "tasks"));
  remove_drafts(folder());
  remove_drafts(join(folder(), "tasks"));
}

std::optional<TreeState> WorkLog::load_state() const {
  const std::string path = join(folder(), "state.json");
  if (status_of(path).error == ENOENT) return std::nullopt;
  return load_entry<TreeState>(path);
}

void WorkLog::save(const TreeState& state) const {
  save_entry(join(folder(), "state.json"), state, durable_);
}

std::vector<TokenizeTask> WorkLog::load_tasks(const Job& job) const {
  const std::string place = join(folder(), "tasks");
  std::vector<std::string> names;
  fail_together(job.comm, [&] {
    if (!job.comm.is_root()) return;
    const int error = list_folder(place, [&](std::string_view name, auto /*kind*/) {
      if (name.ends_with(".json") && !name.starts_with('.')) names.emplace_back(name);
    });
    if (error != 0) throw DataError(place, "", cat("cannot list: ", system_reason(error)));
  });
  names = broadcast(job.comm, std::move(names));
  std::vector<TokenizeTask> tasks;
  std::vector<Fault> faults;
  for (LoadedTask& loaded :
       spread(job, names.size(), [&](u64 i) { return load_task(join(place, names[i])); })) {
    tasks.push_back(std::move(loaded.task));
    faults.insert(faults.end(), loaded.faults.begin(), loaded.faults.end());
  }
  fail_together(job.comm, [&] { throw_if_any(std::move(faults)); });
  sort_tasks(tasks);
  return tasks;
}

void WorkLog::save(const TokenizeTask& task) const {
  save_entry(stem_of(task) + ".json", task, durable_);
}

void WorkLog::discard(const TokenizeTask& task) const {
  for (u64 shard = 0; shard < task.shards.size(); ++shard) {
    for (const std::string_view ending :
         std::initializer_list<std::string_view>{".idx", ".bin", kSourcesEnding, kColumnsEnding})
      remove_file(cat(task.shard_prefix(output_, shard), ending));
    remove_file(skipped_path(task, shard));
  }
  remove_file(stem_of(task) + ".json");
}

void sort_tasks(std::vector<TokenizeTask>& tasks) {
  std::ranges::sort(tasks, {},
                    [](const TokenizeTask& task) { return std::tie(task.folder, task.number); });
}

void make_folders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw DataError(path, "", cat("cannot make the folder: ", error.message()));
}

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT)
    throw DataError(path, "", cat("cannot remove: ", system_reason(errno)));
}

}  // namespace corpuscat
