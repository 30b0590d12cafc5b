#include "formats/detail/bytes.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {

std::string_view Bytes::at(u64 offset, u64 count) {
  constexpr u64 kWindow = u64{1} << 15;
  if (offset > size_ || count > size_ - offset) {
    fail(least(offset, size_),
         cat("truncated or damaged: ", counted(count, "byte"), " are needed at byte ", offset,
             ", but the file has ", with_commas(size_)));
  }
  if (offset < held_.begin || offset + count > held_.end) {
    held_ = size_ <= 2 * kWindow ? Range{0, size_}
                                 : Range{offset, least(size_, offset + most(count, kWindow))};
    content_.resize(most(content_.size(), held_.size()));
    file_->read(held_.begin, content_.data(), held_.size());
  }
  return {content_.data() + (offset - held_.begin), count};
}

void Bytes::fail(u64 offset, std::string cause) const {
  throw DataError(path_, cat("byte ", offset), std::move(cause));
}

}  // namespace corpuscat
