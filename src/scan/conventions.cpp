#include "scan/conventions.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace corpuscat {
namespace {

using Kind = Entry::Kind;

/// The `ending` of a merged Mosaic index, which answers for the partitions below it.
constexpr std::string_view kMosaic = "index.json";

bool is_unfinished(std::string_view folder) {
  return folder == "_temporary" || folder.ends_with(".incomplete");
}

bool is_bookkeeping(std::string_view folder) {
  return is_one_of(folder,
                   {"_delta_log", "_change_data", "_spark_metadata", "__MACOSX", "lost+found"});
}

/// Dolma and RedPajama mirror `documents` in these, line for line.
bool mirrors_documents(std::string_view folder) {
  return is_one_of(folder, {"attributes", "quality_signals", "minhash", "duplicates"});
}

/// A repository in Hugging Face's cache has these beside `snapshots`, which links to its files.
bool is_hub_store(std::string_view folder) { return is_one_of(folder, {"blobs", "refs"}); }

bool has(const Listing& listing, std::string_view name) {
  return std::ranges::binary_search(listing.entries, name, {}, &Entry::name);
}

/// Whether the manifest in force answers for an entry and does not list it.
bool is_unlisted(const Conventions::Place& place, const Entry& entry) {
  Conventions::List* list = place.list;
  if (list == nullptr) return false;
  const bool is_beside = place.path == list->base;
  const bool is_governed =
      list->ending == "/"
          ? entry.is_folder() && is_beside
          : (list->ending == kMosaic
                 ? entry.kind == Kind::kMosaicShard && !is_beside
                 // A saved dataset answers only for its own folder, and a table for its partitions.
                 : entry.kind == Kind::kShard && entry.name().ends_with(list->ending) &&
                       (is_beside || list->ending == ".parquet"));
  if (!is_governed) return false;
  const std::string path = join(place.path, entry.name());
  const auto found = list->is_found.find(list->base.empty() ? path : below(path, list->base));
  if (found != list->is_found.end()) found->second = true;
  return found == list->is_found.end();
}

}  // namespace

bool may_be_no_data(std::string_view folder_name) {
  return is_unfinished(folder_name) || is_bookkeeping(folder_name) || is_hub_store(folder_name) ||
         mirrors_documents(folder_name);
}

void Conventions::enter(Place& place) {
  const auto start = [&](std::string_view name, std::string_view ending) {
    place.list =
        &lists_.emplace_back(List{join(place.shown, name), place.path, ending, &place.filter});
  };
  bool is_merged = false;
  for (const Entry* entry : place.listing.entries) {
    is_merged = is_merged || (entry->kind == Kind::kMosaicShard &&
                              entry->name().find('/') != std::string_view::npos);
    if (entry->kind != Kind::kManifest) continue;
    const std::vector<std::string_view> parts = split_at(entry->detail(), '\0');
    start(entry->name(), parts[0]);
    for (u64 i = 1; i + 1 < parts.size(); ++i) place.list->is_found.emplace(parts[i], false);
  }
  if (!is_merged || (place.list != nullptr && place.list->ending == kMosaic)) return;
  start(kMosaic, kMosaic);
  for (const Entry* entry : place.listing.entries) {
    if (entry->kind == Kind::kMosaicShard) place.list->is_found.emplace(entry->name(), false);
  }
}

std::optional<Conventions::Reason> Conventions::reason_against(const Place& place,
                                                               const Entry& entry) {
  const std::string_view name = entry.name();
  if (entry.is_folder()) {
    if (is_unfinished(name)) return Reason{"it is the work of a job that has not finished", true};
    if (is_bookkeeping(name) || (is_hub_store(name) && has(place.listing, "snapshots")))
      return Reason{"it is another tool's own"};
    if (mirrors_documents(name) && has(place.listing, "documents"))
      return Reason{"it describes the folder 'documents' beside it"};
  }
  if (is_unlisted(place, entry)) return Reason{place.list->file + " does not list it", true};
  if (entry.kind != Kind::kShard || !name.ends_with(".parquet")) return std::nullopt;
  if (name.starts_with('_'))
    return Reason{"Spark and Arrow skip a name that begins with '_'", true};
  // As img2dataset writes them.
  const std::string tar = cat(name.substr(0, name.rfind('.')), ".tar");
  if (has(place.listing, tar) && place.filter.takes_shard(join(place.path, tar)))
    return Reason{"it describes the tar file of the same name"};
  return std::nullopt;
}

bool Conventions::takes(const Place& place, const Entry& entry,
                        const std::function<bool(const std::string&)>& is_pinned) {
  const std::optional<Reason> reason = reason_against(place, entry);
  if (!reason) return true;
  const std::string path = join(place.shown, entry.name());
  if (is_pinned(path)) return true;
  ++left_out_.try_emplace(*reason, path, 0).first->second.second;
  return false;
}

std::vector<Fault> Conventions::finish(Journal& journal) const {
  for (const auto& [reason, found] : left_out_) {
    const std::string text =
        cat(found.first, " is left out, as ", reason.text,
            found.second == 1 ? "" : cat(" (and so are ", with_commas(found.second - 1), " more)"));
    if (reason.is_warning) {
      journal.warn("stale or unfinished data",
                   text + "; delete or --exclude it, or name it itself if it is data");
    } else {
      journal.note(text);
    }
  }
  std::vector<Fault> faults;
  for (const List& list : lists_) {
    if (list.ending == "/" || list.ending == kMosaic) continue;
    for (const auto& [path, is_found] : list.is_found) {
      if (!is_found && list.filter->takes_shard(join(list.base, path)))
        faults.push_back({join(parent_of(list.file), path), "",
                          cat("missing, though ", name_of(list.file), " lists it")});
    }
  }
  return faults;
}

}  // namespace corpuscat
