#include "catalog/shard_cache.hpp"

#include <unistd.h>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

OpenShard::OpenShard(File file, bool map) : path_(file.path()) {
  if (!map) {
    file_ = std::move(file);
    return;
  }
  const u64 size = mapping_.emplace(file).bytes().size();
  if (size == 0) return;
  static const auto page = static_cast<u64>(sysconf(_SC_PAGESIZE));
  const u64 start = (size - 1) / page * page;
  std::string last_page(size - start, '\0');
  file.read(start, last_page.data(), last_page.size());
  const size_t found = last_page.find_last_not_of('\0');
  sentinel_at_ = found == std::string::npos ? start : start + found;
  sentinel_ = last_page[sentinel_at_ - start];
}

void OpenShard::report_cut() const {
  throw DataError(path_, "",
                  "the shard was cut or rewritten while it was being read, or its storage failed");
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
