#include "formats/detail/forward_bytes.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {

ForwardBytes::ForwardBytes(const File& file, Compression compression,
                           std::pmr::memory_resource* memory)
    : file_(file) {
  if (compression == Compression::kSnappy) {
    held_ = unpack_whole(file, compression, UINT64_MAX);
  } else {
    unpacker_.emplace(file, compression, memory);
  }
}

std::string_view ForwardBytes::at(u64 offset, u64 count) {
  if (offset < first_)
    throw DataError(file_.path(), cat("byte ", offset), "damaged: its documents overlap");
  while (offset + count > first_ + held_.size()) {
    const u64 passed = least(offset - first_, held_.size());
    held_.erase(0, passed);
    first_ += passed;
    const std::string_view piece = unpacker_ ? unpacker_->next() : "";
    if (piece.empty())
      throw DataError(file_.path(), "",
                      cat("it unpacks to fewer than the ", counted(offset + count, "byte"),
                          " that its documents need"));
    held_ += piece;
  }
  return std::string_view(held_).substr(offset - first_, count);
}

u64 ForwardBytes::read_to_end() {
  first_ += held_.size();
  held_.clear();
  for (std::string_view piece; unpacker_ && !(piece = unpacker_->next()).empty();)
    first_ += piece.size();
  return first_;
}

}  // namespace corpuscat
