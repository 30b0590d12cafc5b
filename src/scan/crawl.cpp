#include "scan/crawl.hpp"

#include <cerrno>

#include "base/paths.hpp"
#include "scan/task_queue.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

using Kind = Status::Kind;

struct Name {
  std::string text;
  std::optional<Kind> kind;

  void fields(auto& archive) { archive(text, kind); }
};

/// Lists `folder` or, if there are `names`, looks at those.
struct Task {
  std::string folder;
  std::vector<View> views;
  std::vector<Name> names;

  void fields(auto& archive) { archive(folder, views, names); }
};

struct Piece {
  std::string folder;
  Listing listing;

  void fields(auto& archive) { archive(folder, listing); }
};

class Crawler {
 public:
  Crawler(const Job& job, const std::map<std::string, std::vector<View>>& roots,
          const std::vector<Filter>& filters, Prober& prober, const Listings& listed)
      : roots_(roots),
        filters_(filters),
        prober_(prober),
        listed_(listed),
        queue_(job, [this](Task& task) { work(task); }) {
    u64 number = 0;
    for (const auto& [folder, views] : roots) {
      if (number++ % job.comm.size() == job.comm.rank()) queue_.push({folder, views, {}}, false);
    }
  }

  /// Collective. Returns what this rank found.
  std::vector<Piece> run() {
    queue_.drain();
    return std::move(pieces_);
  }

 private:
  void work(const Task& task) {
    Listing listing;
    if (task.names.empty()) list(task, listing);
    for (const Name& name : task.names) look_at(task, name, listing);
    const std::lock_guard lock(mutex_);
    pieces_.push_back({task.folder, std::move(listing)});
  }

  void list(const Task& task, Listing& listing) {
    std::vector<Name> batch;
    u64 batches = 0;
    std::vector<std::string> data_stems;
    std::vector<std::string> index_stems;
    listing.error = list_folder(task.folder, [&](std::string_view text, std::optional<Kind> kind) {
      if (text.starts_with('.')) return void(++listing.strays);
      if (kind == Kind::kFolder) return enter(task, std::string(text), listing);
      const bool is_data = text.ends_with(".bin");
      const bool is_index = text.ends_with(".idx");
      if (is_data || is_index)
        (is_data ? data_stems : index_stems).emplace_back(text.substr(0, text.size() - 4));
      if (kind && kind != Kind::kLink && !is_index) return void(listing.strays += is_data ? 0 : 1);
      batch.push_back({std::string(text), kind});
      // A folder's first shards go one by one, as they may be few and large.
      if (batch.size() > least(batches / 64, 7)) {
        queue_.push({task.folder, task.views, std::exchange(batch, {})}, false);
        ++batches;
      }
    });
    if (!batch.empty()) queue_.push({task.folder, task.views, std::move(batch)}, false);

    std::ranges::sort(index_stems);
    for (const std::string& stem : data_stems) {
      if (std::ranges::binary_search(index_stems, stem)) continue;
      if (status_of(join(task.folder, stem + ".bin")).kind == Kind::kFolder) continue;
      listing.entries.push_back({stem + ".bin", Entry::Kind::kLoneData, {}, {}});
    }
  }

  void enter(const Task& task, const std::string& name, Listing& listing) {
    listing.entries.push_back({name, Entry::Kind::kFolder, {}, {}});
    Task below{join(task.folder, name), {}, {}};
    if (roots_.contains(below.folder) || listed_.contains(below.folder)) return;
    for (const View& view : task.views) {
      std::string path = join(view.path, name);
      if (filters_[view.filter].takes_folder(path))
        below.views.push_back({view.filter, std::move(path)});
    }
    if (!below.views.empty()) queue_.push(std::move(below), true);
  }

  void look_at(const Task& task, const Name& name, Listing& listing) {
    const std::string path = join(task.folder, name.text);
    const Kind kind = name.kind ? *name.kind : status_of(path, false).kind;
    if (kind == Kind::kFolder) return enter(task, name.text, listing);
    const bool is_index = name.text.ends_with(".idx");
    const bool is_data = name.text.ends_with(".bin");
    if (kind == Kind::kLink) {
      const Status target = status_of(path);
      std::string real = target.kind == Kind::kFolder ? real_path(path) : "";
      if (!real.empty()) {
        return listing.entries.push_back(
            {name.text, Entry::Kind::kLinkToFolder, std::move(real), {}});
      }
      if (target.error != 0 && !is_index && !is_data) {
        return listing.entries.push_back(
            {name.text, Entry::Kind::kBrokenLink, system_reason(target.error), {}});
      }
    }
    if (!is_index) return void(listing.strays += is_data ? 0 : 1);
    const bool is_wanted = std::ranges::any_of(task.views, [&](const View& view) {
      return filters_[view.filter].is_empty() ||
             filters_[view.filter].takes_shard(join(view.path, name.text));
    });
    listing.entries.push_back({name.text,
                               Entry::Kind::kShard,
                               {},
                               is_wanted ? prober_.meet(path, kind == Kind::kLink) : Probe()});
  }

  const std::map<std::string, std::vector<View>>& roots_;
  const std::vector<Filter>& filters_;
  Prober& prober_;
  const Listings& listed_;
  std::mutex mutex_;
  std::vector<Piece> pieces_;
  TaskQueue<Task> queue_;  // Last, so that its threads end before the rest does.
};

}  // namespace

void crawl(const Job& job, const std::map<std::string, std::vector<View>>& roots,
           const std::vector<Filter>& filters, Prober& prober, Listings& listings) {
  std::vector<Piece> pieces =
      all_gather(job.comm, Crawler(job, roots, filters, prober, listings).run());
  std::vector<Listing*> fresh;
  for (Piece& piece : pieces) {
    const auto [place, is_new] = listings.try_emplace(std::move(piece.folder));
    Listing& whole = place->second;
    if (is_new) fresh.push_back(&whole);
    std::ranges::move(piece.listing.entries, std::back_inserter(whole.entries));
    piece.listing.entries = std::vector<Entry>();
    whole.strays += piece.listing.strays;
    whole.error = std::max(whole.error, piece.listing.error);
  }
  for (Listing* listing : fresh) std::ranges::sort(listing->entries, {}, &Entry::name);
}

}  // namespace corpuscat
