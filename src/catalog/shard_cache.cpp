#include "catalog/shard_cache.hpp"

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

OpenShard::OpenShard(File file, bool map) {
  if (map) {
    mapping_.emplace(file);
  } else {
    file_ = std::move(file);
  }
}

const char* OpenShard::bytes(Range range, std::string& scratch) const {
  if (mapping_) return mapping_->bytes().data() + range.begin;
  scratch.resize(range.size());
  file_->read(range.begin, scratch.data(), scratch.size());
  return scratch.data();
}

ShardCache::ShardCache(const CatalogFile& catalog, const FileTable& files,
                       const ReadOptions& options)
    : catalog_(catalog), files_(files), maps_(options.map_shards), limit_(options.open_shards) {
  if (limit_ == 0) limit_ = maps_ ? 4096 : 128;
  if (!options.roots.empty() && options.roots.size() != files.roots.size()) {
    throw DataError(
        catalog.path(), "",
        cat("it has ", counted(files.roots.size(), "root"), ", not ", options.roots.size()));
  }
  for (u64 r = 0; r < files.roots.size(); ++r) {
    roots_.push_back(absolute(options.roots.empty() ? files.roots[r] : options.roots[r]));
  }
}

std::string ShardCache::path_of(u64 file) const {
  const std::string_view path = files_.path[file];
  const auto parts = split_at(path, '/');
  const auto escapes = [](std::string_view part) {
    return part.empty() || part == ".." || part.find('\0') != part.npos;
  };
  if (files_.root[file] >= roots_.size() || std::ranges::any_of(parts, escapes)) {
    catalog_.damaged(cat("file ", file), cat("the path '", path, "' leaves its root"));
  }
  return join(roots_[files_.root[file]], path);
}

std::shared_ptr<const OpenShard> ShardCache::open(u64 file) const {
  std::unique_lock lock(mutex_);
  if (const auto found = places_.find(file); found != places_.end()) {
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->second;
  }
  lock.unlock();
  File opened = File::open(path_of(file));
  if (opened.status().size != files_.bytes[file]) {
    throw DataError(opened.path(), "",
                    cat("the shard has changed: it has ", counted(opened.status().size, "byte"),
                        ", and the catalog says ", with_commas(files_.bytes[file])));
  }
  auto shard = std::make_shared<const OpenShard>(std::move(opened), maps_);
  lock.lock();
  if (!places_.contains(file)) places_[file] = recent_.emplace(recent_.begin(), file, shard);
  if (recent_.size() > limit_) {
    places_.erase(recent_.back().first);
    recent_.pop_back();
  }
  return shard;
}

}  // namespace corpuscat
