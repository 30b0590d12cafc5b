#include "storage/remote_names.hpp"

#include <algorithm>
#include <cerrno>
#include <set>
#include <unordered_map>

#include "base/errors.hpp"
#include "base/hash.hpp"
#include "base/paths.hpp"

namespace corpuscat {
namespace {

struct Folder {
  std::set<std::string, std::less<>> prefixes;
  std::vector<Object> objects;  ///< These are sorted by name.

  bool covers(std::string_view name) const {
    for (u64 size = 0; size <= name.size(); ++size) {
      if (prefixes.contains(name.substr(0, size))) return true;
    }
    return false;
  }

  const Object* find(const std::string& name) const {
    const auto found = std::ranges::lower_bound(objects, name, {}, &Object::name);
    return found != objects.end() && found->name == name ? &*found : nullptr;
  }
};

std::unordered_map<std::string, Folder> known;

const Folder* listed(std::string_view folder, std::string_view name) {
  const auto found = known.find(std::string(folder));
  return found != known.end() && found->second.covers(name) ? &found->second : nullptr;
}

Status file_status(const std::string& path, const Object& object) {
  const std::string version = path + '\0' + object.etag;
  const u64 identity = hash64(version.data(), version.size());
  return {.kind = Status::Kind::kFile,
          .size = object.size,
          .identity = identity,
          .stamp = identity,
          .etag = object.etag};
}

}  // namespace

void remember_listings(std::vector<RemoteListing> parts) {
  std::set<Folder*> touched;
  for (RemoteListing& part : parts) {
    Folder& folder = known[part.folder];
    touched.insert(&folder);
    folder.prefixes.insert(part.prefix);
    std::ranges::move(part.objects, std::back_inserter(folder.objects));
    part = {};
  }
  for (Folder* folder : touched) {
    auto& objects = folder->objects;
    std::ranges::sort(objects, {}, &Object::name);
    const auto same = [](const Object& a, const Object& b) { return a.name == b.name; };
    objects.erase(std::unique(objects.begin(), objects.end(), same), objects.end());
  }
}

void forget_listings() { known.clear(); }

bool is_listed_folder(const std::string& folder) {
  const Folder* found = listed(folder, "");
  return found != nullptr && (!found->objects.empty() || folder == top_of(folder));
}

Status remote_status(const std::string& path) try {
  if (is_listed_folder(path) || path == top_of(path)) return {.kind = Status::Kind::kFolder};
  const std::string name(name_of(path));
  if (const Folder* folder = listed(parent_of(path), name)) {
    if (const Object* object = folder->find(name)) return file_status(path, *object);
    return folder->find(name + "/") != nullptr ? Status{.kind = Status::Kind::kFolder}
                                               : Status{ENOENT};
  }
  const auto object = store_of(path).head(path);
  return object ? file_status(path, *object) : Status{ENOENT};
} catch (const DataError& error) {
  return {.error = EREMOTEIO, .failure = error.faults()[0].cause};
}

int list_remote(const std::string& folder, const std::function<void(const Object&)>& visit) try {
  if (const Folder* found = listed(folder, "")) {
    std::ranges::for_each(found->objects, visit);
    return 0;
  }
  PageRequest request{folder};
  do {
    Page page = store_of(folder).list(request);
    std::ranges::for_each(page.objects, visit);
    request.token = std::move(page.token);
  } while (!request.token.empty());
  return 0;
} catch (const DataError&) {
  return EREMOTEIO;
}

}  // namespace corpuscat
