#include "scan/crawl.hpp"

#include <cerrno>

#include "base/hash.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "cluster/task_queue.hpp"
#include "formats/formats.hpp"
#include "formats/manifests.hpp"
#include "formats/mosaic_index.hpp"
#include "scan/conventions.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

bool is_data(Role role) { return role == Role::kMegatronData || role == Role::kMosaicData; }

/// Calls `visit` with each of the strings in `names`, which all end in a zero.
template <class Visit>
void each_name(std::string_view names, const Visit& visit) {
  for (u64 end = 0; (end = names.find('\0')) != std::string_view::npos;
       names.remove_prefix(end + 1))
    visit(names.substr(0, end));
}

/// Lists `folder` or, if there are `names`, looks at those.
struct Task {
  std::string folder;
  std::vector<View> views;
  std::string names;  ///< each has its kind as a digit or '?' in front
  u64 count = 0;

  void fields(auto& archive) { archive(folder, views, names, count); }
};

class Crawler {
 public:
  Crawler(const Job& job, const std::map<std::string, std::vector<View>>& roots,
          const std::vector<Lens>& lenses, const Meet& meet, ShardStore& store,
          const Listings& listed)
      : roots_(roots),
        lenses_(lenses),
        meet_(meet),
        store_(store),
        listed_(listed),
        in_flight_(job.io_threads * job.comm.size()),
        queue_(job, [this](Task& task) { work(task); }) {
    u64 number = 0;
    for (const auto& [folder, views] : roots) {
      if (number++ % job.comm.size() == job.comm.rank()) queue_.push({folder, views}, false);
    }
  }

  /// Collective. Returns what this rank found.
  Listings run() {
    queue_.drain();
    return std::move(found_);
  }

 private:
  /// Past this many waiting names, a thread looks at those that it lists. That bounds the memory.
  static constexpr u64 kMostBacklog = u64{1} << 18;
  static constexpr u64 kMostJsonFiles = 8;  ///< of a folder, that are opened to see what they are

  void work(const Task& task) {
    Listing listing;
    listing.entries.reserve(task.count);
    if (task.count == 0) list(task, listing);
    each_name(task.names, [&](std::string_view name) {
      look_at(
          task, name.substr(1),
          name[0] == '?' ? std::optional<Status::Kind>() : static_cast<Status::Kind>(name[0] - '0'),
          listing);
    });
    const std::lock_guard lock(mutex_);
    merge(found_[task.folder], listing);
  }

  void list(const Task& task, Listing& listing) {
    std::string batch;
    u64 count = 0;
    const auto hand_on = [&] {
      Task names{task.folder, task.views, std::exchange(batch, {}), std::exchange(count, 0)};
      queue_.backlog() < kMostBacklog ? queue_.push(std::move(names), false) : work(names);
    };
    std::string data_names;
    std::set<std::string> json_names;  // the first few
    std::vector<u64> index_names;      // hashed
    listing.error =
        list_folder(task.folder, [&](std::string_view text, std::optional<Status::Kind> kind) {
          if (may_be_manifest(text)) add_manifest(task, text, listing);
          if (text.starts_with('.') || text.find('\0') != std::string_view::npos)
            return skip(text, kind.value_or(Status::Kind::kFolder), listing);
          if (kind == Status::Kind::kFolder) return enter(task, text, listing);
          const Role role = role_of(text);
          if (role == Role::kStray && text.ends_with(".json") && !may_be_manifest(text) &&
              text != "dataset_info.json") {
            json_names.emplace(text);
            if (json_names.size() > kMostJsonFiles) json_names.erase(std::prev(json_names.end()));
          }
          if (is_data(role)) data_names.append(text) += '\0';
          if (role == Role::kMegatronIndex || role == Role::kMosaicIndex)
            index_names.push_back(hash64(text.data(), text.size()));
          if (kind && kind != Status::Kind::kLink && is_data(role)) return;
          if (kind && kind != Status::Kind::kLink && role == Role::kStray)
            return skip(text, *kind, listing);
          batch += kind ? static_cast<char>('0' + static_cast<u8>(*kind)) : '?';
          batch.append(text) += '\0';
          // While few names wait they go one by one, as they may be of large shards.
          if (++count > least(queue_.backlog() / (2 * in_flight_), 15)) hand_on();
        });
    if (count != 0) hand_on();

    for (const std::string& name : json_names) {
      if (holds_json_lines(join(task.folder, name)))
        add(listing, name, Entry::Kind::kDoubt,
            "it holds JSON Lines, but is left out for its ending; rename such files to .jsonl, or "
            "--exclude them");
    }
    std::ranges::sort(index_names);
    each_name(data_names, [&](std::string_view name) {
      const std::string index = name.ends_with(".bin")
                                    ? std::string(name.substr(0, name.size() - 3)) + "idx"
                                    : "index.json";
      if (!std::ranges::binary_search(index_names, hash64(index.data(), index.size())) &&
          status_of(join(task.folder, name)).kind != Status::Kind::kFolder)
        add(listing, name, Entry::Kind::kLoneData);
    });
  }

  void add(Listing& listing, std::string_view name, Entry::Kind kind,
           std::string_view detail = "") {
    listing.entries.push_back(store_.add(name, kind, detail));
  }

  void skip(std::string_view name, Status::Kind kind, Listing& listing) {
    ++listing.strays;
    if (kind == Status::Kind::kFolder) return add(listing, name, Entry::Kind::kHiddenFolder);
    if (is_taken_by_fms(name)) add(listing, name, Entry::Kind::kStray);
    if (name.starts_with('.')) return;
    listing.add_kind(kind_of_file(name));
    if (resembles_shard(name)) add(listing, name, Entry::Kind::kUnread);
    if (name.ends_with(".ds.loss")) {
      add(listing, name, Entry::Kind::kDoubt,
          "this loss mask is ignored, so every token will count; --exclude '*.loss' accepts that");
    }
  }

  void enter(const Task& task, std::string_view name, Listing& listing) {
    add(listing, name, Entry::Kind::kFolder);
    Task below{join(task.folder, name)};
    // `Walk` asks for such a folder if it is data after all.
    if (may_be_no_data(name) || roots_.contains(below.folder) || listed_.contains(below.folder))
      return;
    for (const View& view : task.views) {
      std::string path = join(view.path, name);
      if (lenses_[view.lens].filter.takes_folder(path))
        below.views.push_back({view.lens, std::move(path)});
    }
    if (!below.views.empty()) queue_.push(std::move(below), true);
  }

  void look_at(const Task& task, std::string_view name, std::optional<Status::Kind> known,
               Listing& listing) {
    std::string path = join(task.folder, name);
    const Status own = known ? Status{.kind = *known} : status_of(path, false);
    const Status::Kind kind = own.kind;
    // It may be a folder, unless it has gone since it was listed.
    if (own.error != 0 && own.error != ENOENT)
      return add(listing, name, Entry::Kind::kUnknown, own.reason());
    if (kind == Status::Kind::kFolder) return enter(task, name, listing);
    const Role role = role_of(name);
    if (kind == Status::Kind::kLink) {
      const Status target = status_of(path);
      if (target.kind == Status::Kind::kFolder) {
        const std::string real = real_path(path);
        return real.empty() ? add(listing, name, Entry::Kind::kUnknown, system_reason(errno))
                            : add(listing, name, Entry::Kind::kLinkToFolder, real);
      }
      const bool is_broken =
          target.error == ENOENT || target.error == ELOOP || target.error == ENOTDIR;
      if (target.error != 0 && !is_broken)
        return add(listing, name, Entry::Kind::kUnknown, target.reason());
      if (is_broken && role == Role::kStray)
        add(listing, name, Entry::Kind::kBrokenLink, target.reason());
    }
    if (is_data(role)) return;
    if (role == Role::kStray) return skip(name, kind, listing);
    if (role == Role::kMosaicIndex) return read_index(path, listing);
    const auto wanting = std::ranges::find_if(task.views, [&](const View& view) {
      const Filter& filter = lenses_[view.lens].filter;
      return filter.is_empty() || filter.takes_shard(join(view.path, name));
    });
    const Probe probe = wanting == task.views.end() ? Probe()
                                                    : meet_({path, lenses_[wanting->lens].options},
                                                            kind == Status::Kind::kLink);
    if (probe.state == Probe::State::kBad && role == Role::kMegatronIndex && is_foreign_index(path))
      return skip(name, kind, listing);
    listing.entries.push_back(store_.add(name, Entry::Kind::kShard, "", probe));
  }

  void add_manifest(const Task& task, std::string_view name, Listing& listing) {
    try {
      const std::optional<Manifest> manifest = read_manifest(join(task.folder, name));
      if (!manifest) return;
      if (!manifest->doubt.empty()) return add(listing, name, Entry::Kind::kDoubt, manifest->doubt);
      std::string detail = manifest->ending + '\0';
      for (const std::string& path : manifest->paths) detail.append(path) += '\0';
      add(listing, name, Entry::Kind::kManifest, detail);
    } catch (const DataError& error) {
      add_fault(listing, name, error);
    }
  }

  void add_fault(Listing& listing, std::string_view name, const DataError& error) {
    const Fault& fault = error.faults()[0];
    add(listing, name, Entry::Kind::kBadIndex, fault.place + '\n' + fault.cause);
  }

  void read_index(const std::string& path, Listing& listing) {
    try {
      const bool is_mosaic = read_mosaic_index(File::open(path), [&](const MosaicShard& shard) {
        add(listing, shard.path(), Entry::Kind::kMosaicShard, shard.without_folders());
      });
      listing.strays += is_mosaic ? 0 : 1;
    } catch (const DataError& error) {
      add_fault(listing, "index.json", error);
    }
  }

  const std::map<std::string, std::vector<View>>& roots_;
  const std::vector<Lens>& lenses_;
  const Meet& meet_;
  ShardStore& store_;
  const Listings& listed_;
  u64 in_flight_;
  std::mutex mutex_;
  Listings found_;
  TaskQueue<Task> queue_;  // Last, so that its threads end before the rest does.
};

}  // namespace

void crawl(const Job& job, const std::map<std::string, std::vector<View>>& roots,
           const std::vector<Lens>& lenses, const Meet& meet, ShardStore& store,
           Listings& listings) {
  Listings found = Crawler(job, roots, lenses, meet, store, listings).run();
  complete(job, store, found);
  listings.merge(found);
}

}  // namespace corpuscat
