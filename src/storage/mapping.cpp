#include "storage/mapping.hpp"

#include <sys/mman.h>

#include <mutex>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "storage/object_store.hpp"

namespace corpuscat {
namespace {

constexpr u64 kRemoteBlock = u64{1} << 20;

}  // namespace

struct Mapping::Pager {
  std::string path;
  std::string etag;
  std::vector<std::once_flag> fetched;
};

Mapping::Mapping(const File& file) {
  const u64 size = file.status().size;
  if (size == 0) return;
  void* start = file.is_remote() ? mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                                 : mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED)
    throw DataError(file.path(), "", cat("cannot map: ", system_reason(errno)));
  bytes_ = {static_cast<const char*>(start), size};
  if (!file.is_remote()) return;
  pager_ = std::make_unique<Pager>(Pager{
      file.path(), file.status().etag, std::vector<std::once_flag>(ceil_div(size, kRemoteBlock))});
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string_view Mapping::need(std::string_view part) const {
  if (!pager_ || part.empty()) return part;
  const auto begin = static_cast<u64>(part.data() - bytes_.data());
  for (u64 block = begin / kRemoteBlock; block * kRemoteBlock < begin + part.size(); ++block) {
    std::call_once(pager_->fetched[block], [&] {
      const std::string_view room = bytes_.substr(block * kRemoteBlock, kRemoteBlock);
      store_of(pager_->path)
          .get(pager_->path, pager_->etag, block * kRemoteBlock,
               {const_cast<char*>(room.data()), room.size()});
    });
  }
  return part;
}

}  // namespace corpuscat
