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
    : paths_(catalog, files, options.roots),
      files_(files),
      maps_(options.map_shards),
      limit_(options.open_shards) {
  if (limit_ == 0) limit_ = maps_ ? 4096 : 128;
}

std::shared_ptr<const OpenShard> ShardCache::open(u64 file) const {
  std::unique_lock lock(mutex_);
  if (const auto found = places_.find(file); found != places_.end()) {
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->second;
  }
  lock.unlock();
  const std::string path = paths_(file);
  if (is_remote(path))
    throw DataError(
        path, "", "the C++ reader serves only shards on a file system; read this one from Python");
  if (files_.compression_of(file) != Compression::kNone)
    throw DataError(
        path, "",
        "the C++ reader serves only shards that are stored raw; read this one from Python");
  File opened = File::open(path);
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
