#include "formats/detail/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

TarReader::TarReader(const File& file, Compression compression, std::pmr::memory_resource* memory)
    : bytes_(file), archive_(archive_read_new(), archive_read_free) {
  if (bytes_.size() == 0) bytes_.fail(0, "the file is empty");
  if (compression != Compression::kNone) unpacker_.emplace(file, compression, memory);
  archive_read_support_format_tar(archive_.get());
  check(
      archive_read_open2(archive_.get(), this, nullptr, read, unpacker_ ? nullptr : skip, nullptr));
}

std::optional<TarMember> TarReader::next() {
  archive_entry* entry = nullptr;
  while (check(archive_read_next_header(archive_.get(), &entry)) != ARCHIVE_EOF) {
    const char* name = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr &&
        name != nullptr) {
      return TarMember{name, static_cast<u64>(archive_read_header_position(archive_.get())),
                       static_cast<u64>(archive_entry_size(entry))};
    }
    skip_content();
  }
  return std::nullopt;
}

void TarReader::read_content(std::string& content) {
  content.clear();
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  while (check(archive_read_data_block(archive_.get(), &block, &size, &offset)) != ARCHIVE_EOF)
    content.append(static_cast<const char*>(block), size);
}

u64 TarReader::skip_content() {
  check(archive_read_data_skip(archive_.get()));
  return members_end_ = position();
}

u64 TarReader::position() const {
  return static_cast<u64>(archive_filter_bytes(archive_.get(), 0));
}

bool TarReader::has_clean_end(u64 most_padding) {
  const u64 end = position();
  if (end == members_end_) return false;
  piece_.remove_prefix(piece_.size() - least(piece_.size(), offset_ - end));
  while (piece_.find_first_not_of('\0') == std::string_view::npos) {
    if (offset_ - end > most_padding || read_piece(u64{1} << 16).empty()) return true;
  }
  return false;
}

std::string_view TarReader::read_piece(u64 size) {
  piece_ = unpacker_ ? unpacker_->next() : bytes_.at(offset_, least(size, bytes_.size() - offset_));
  offset_ += piece_.size();
  return piece_;
}

i64 TarReader::read(archive* /*archive*/, void* reader, const void** data) {
  auto& self = *static_cast<TarReader*>(reader);
  try {
    const std::string_view piece = self.read_piece(4096);
    *data = piece.data();
    return static_cast<i64>(piece.size());
  } catch (...) {  // An exception must not pass through libarchive's C code.
    self.failure_ = std::current_exception();
    return -1;
  }
}

i64 TarReader::skip(archive* /*archive*/, void* reader, i64 wanted) {
  auto& self = *static_cast<TarReader*>(reader);
  const u64 count = least(wanted, self.bytes_.size() - self.offset_);
  self.offset_ += count;
  return static_cast<i64>(count);
}

/// Throws if libarchive failed. Its warnings are ignored: they are about names that the locale
/// cannot spell, and only the bytes of a name matter here.
int TarReader::check(int status) const {
  if (failure_) std::rethrow_exception(failure_);
  if (status >= ARCHIVE_OK || status == ARCHIVE_WARN) return status;
  const char* reason = archive_error_string(archive_.get());
  bytes_.fail(archive_filter_count(archive_.get()) == 0 ? 0 : position(),
              cat("not a tar file, or damaged: ", reason == nullptr ? "it ends too soon" : reason));
}

std::optional<u64> webdataset_key_size(std::string_view path) {
  const std::string_view top = path.substr(0, path.find('/'));
  if (top.size() >= 4 && top.starts_with("__") && top.ends_with("__")) return std::nullopt;
  const std::string_view name = name_of(path);
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  // A name that starts with a dot takes its folder as the key, unless that has a dot or is missing.
  const std::string_view folder = name_of(parent_of(path));
  if (dot == 0 && (folder.empty() || folder.find('.') != std::string_view::npos))
    return std::nullopt;
  return path.size() - name.size() + dot;
}

}  // namespace corpuscat
