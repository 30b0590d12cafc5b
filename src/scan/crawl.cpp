#include "scan/crawl.hpp"

#include <cerrno>

#include "base/paths.hpp"
#include "formats/formats.hpp"
#include "mosaic/index_reader.hpp"
#include "scan/task_queue.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

using Kind = Status::Kind;

bool is_data(Role role) { return role == Role::kMegatronData || role == Role::kMosaicData; }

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
          const std::vector<Lens>& lenses, Prober& prober, const Listings& listed)
      : roots_(roots),
        lenses_(lenses),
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
    std::vector<std::string> data_names;
    std::vector<std::string> index_names;
    listing.error = list_folder(task.folder, [&](std::string_view text, std::optional<Kind> kind) {
      if (text.starts_with('.')) return skip(text, kind.value_or(Kind::kFolder), listing);
      if (kind == Kind::kFolder) return enter(task, std::string(text), listing);
      const Role role = role_of(text);
      if (is_data(role)) data_names.emplace_back(text);
      if (role == Role::kMegatronIndex || role == Role::kMosaicIndex)
        index_names.emplace_back(text);
      if (kind && kind != Kind::kLink && is_data(role)) return;
      if (kind && kind != Kind::kLink && role == Role::kStray) return skip(text, *kind, listing);
      batch.push_back({std::string(text), kind});
      // A folder's first shards go one by one, as they may be few and large.
      if (batch.size() > least(batches / 256, 7)) {
        queue_.push({task.folder, task.views, std::exchange(batch, {})}, false);
        ++batches;
      }
    });
    if (!batch.empty()) queue_.push({task.folder, task.views, std::move(batch)}, false);

    std::ranges::sort(index_names);
    for (std::string& name : data_names) {
      if (std::ranges::binary_search(index_names, name.ends_with(".bin")
                                                      ? name.substr(0, name.size() - 3) + "idx"
                                                      : "index.json"))
        continue;
      if (status_of(join(task.folder, name)).kind != Kind::kFolder)
        listing.entries.push_back({std::move(name), Entry::Kind::kLoneData});
    }
  }

  static void skip(std::string_view name, Kind kind, Listing& listing) {
    ++listing.strays;
    if (kind == Kind::kFolder)
      return listing.entries.push_back({std::string(name), Entry::Kind::kHiddenFolder});
    if (is_taken_by_fms(name)) listing.entries.push_back({std::string(name), Entry::Kind::kStray});
  }

  void enter(const Task& task, const std::string& name, Listing& listing) {
    listing.entries.push_back({name, Entry::Kind::kFolder, {}, {}});
    Task below{join(task.folder, name), {}, {}};
    if (roots_.contains(below.folder) || listed_.contains(below.folder)) return;
    for (const View& view : task.views) {
      std::string path = join(view.path, name);
      if (lenses_[view.lens].filter.takes_folder(path))
        below.views.push_back({view.lens, std::move(path)});
    }
    if (!below.views.empty()) queue_.push(std::move(below), true);
  }

  void look_at(const Task& task, const Name& name, Listing& listing) {
    const std::string path = join(task.folder, name.text);
    const Kind kind = name.kind ? *name.kind : status_of(path, false).kind;
    if (kind == Kind::kFolder) return enter(task, name.text, listing);
    const Role role = role_of(name.text);
    if (kind == Kind::kLink) {
      const Status target = status_of(path);
      std::string real = target.kind == Kind::kFolder ? real_path(path) : "";
      if (!real.empty())
        return listing.entries.push_back({name.text, Entry::Kind::kLinkToFolder, std::move(real)});
      if (target.error != 0 && role == Role::kStray) {
        listing.entries.push_back(
            {name.text, Entry::Kind::kBrokenLink, system_reason(target.error)});
      }
    }
    if (is_data(role)) return;
    if (role == Role::kStray) return skip(name.text, kind, listing);
    if (role == Role::kMosaicIndex) return read_index(path, listing);
    const auto wanting = std::ranges::find_if(task.views, [&](const View& view) {
      const Filter& filter = lenses_[view.lens].filter;
      return filter.is_empty() || filter.takes_shard(join(view.path, name.text));
    });
    Entry& entry = listing.entries.emplace_back(Entry{name.text, Entry::Kind::kShard});
    if (wanting != task.views.end())
      entry.probe = prober_.meet({path, lenses_[wanting->lens].options}, kind == Kind::kLink);
  }

  static void read_index(const std::string& path, Listing& listing) {
    try {
      const bool is_mosaic = read_mosaic_index(File::open(path), [&](const MosaicShard& shard) {
        listing.entries.push_back(
            {shard.path(), Entry::Kind::kMosaicShard, shard.without_folders()});
      });
      listing.strays += is_mosaic ? 0 : 1;
    } catch (const DataError& error) {
      listing.entries.push_back(
          {"index.json", Entry::Kind::kBadIndex, "", {.faults = error.faults()}});
    }
  }

  const std::map<std::string, std::vector<View>>& roots_;
  const std::vector<Lens>& lenses_;
  Prober& prober_;
  const Listings& listed_;
  std::mutex mutex_;
  std::vector<Piece> pieces_;
  TaskQueue<Task> queue_;  // Last, so that its threads end before the rest does.
};

}  // namespace

void crawl(const Job& job, const std::map<std::string, std::vector<View>>& roots,
           const std::vector<Lens>& lenses, Prober& prober, Listings& listings) {
  std::vector<Piece> pieces =
      all_gather(job.comm, Crawler(job, roots, lenses, prober, listings).run());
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
  for (Listing* listing : fresh) {
    std::ranges::sort(listing->entries, [](const Entry& a, const Entry& b) {
      return std::tie(a.name, a.kind) < std::tie(b.name, b.kind);
    });
  }
}

}  // namespace corpuscat
