// WebDataset. A document is the neighbouring members that share a key, with their headers.
#include <archive.h>
#include <archive_entry.h>

#include <set>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/detail/bytes.hpp"
#include "formats/detail/codecs.hpp"
#include "formats/detail/extents.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

struct Member {
  std::string name;
  Range bytes;
  std::string content;  ///< This is empty unless it was asked for.
};

/// Lets libarchive read a file that is already open.
class TarReader {
 public:
  TarReader(const File& file, Compression compression, std::pmr::memory_resource* memory)
      : bytes_(file), archive_(archive_read_new(), archive_read_free) {
    if (compression != Compression::kNone) unpacker_.emplace(file, compression, memory);
    archive_read_support_format_tar(archive_.get());
    check(archive_read_open2(archive_.get(), this, nullptr, read, unpacker_ ? nullptr : skip,
                             nullptr));
  }

  /// Returns the next regular file.
  std::optional<Member> next(bool with_content) {
    archive_entry* entry = nullptr;
    while (check(archive_read_next_header(archive_.get(), &entry)) != ARCHIVE_EOF) {
      const auto start = static_cast<u64>(archive_read_header_position(archive_.get()));
      const char* name = archive_entry_pathname(entry);
      std::string content = with_content ? read_content() : "";
      check(archive_read_data_skip(archive_.get()));
      members_end_ = position();
      if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr ||
          name == nullptr)
        continue;
      return Member{name, {start, position()}, std::move(content)};
    }
    return std::nullopt;
  }

  u64 position() const { return static_cast<u64>(archive_filter_bytes(archive_.get(), 0)); }

  /// Returns whether there is an end mark, and then only padding. Call it after the last member.
  bool has_clean_end() {
    constexpr u64 kMostPadding = u64{1} << 16;
    const u64 end = position();
    if (end == members_end_) return false;
    piece_.remove_prefix(piece_.size() - least(piece_.size(), offset_ - end));
    while (piece_.find_first_not_of('\0') == std::string_view::npos) {
      if (offset_ > end + kMostPadding || read_piece(kMostPadding).empty()) return true;
    }
    return false;
  }

 private:
  std::string_view read_piece(u64 size) {
    piece_ =
        unpacker_ ? unpacker_->next() : bytes_.at(offset_, least(size, bytes_.size() - offset_));
    offset_ += piece_.size();
    return piece_;
  }

  std::string read_content() {
    std::string content;
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    while (check(archive_read_data_block(archive_.get(), &block, &size, &offset)) != ARCHIVE_EOF)
      content.append(static_cast<const char*>(block), size);
    return content;
  }

  static la_ssize_t read(archive* /*archive*/, void* reader, const void** data) {
    auto& self = *static_cast<TarReader*>(reader);
    try {
      const std::string_view piece = self.read_piece(4096);
      *data = piece.data();
      return static_cast<la_ssize_t>(piece.size());
    } catch (...) {  // An exception must not pass through libarchive's C code.
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  static la_int64_t skip(archive* /*archive*/, void* reader, la_int64_t wanted) {
    auto& self = *static_cast<TarReader*>(reader);
    const u64 count = least(wanted, self.bytes_.size() - self.offset_);
    self.offset_ += count;
    return static_cast<la_int64_t>(count);
  }

  /// Throws if libarchive failed. Its warnings are ignored: they are about names that the locale
  /// cannot spell, and only the bytes of a name matter here.
  int check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= ARCHIVE_OK || status == ARCHIVE_WARN) return status;
    const char* reason = archive_error_string(archive_.get());
    bytes_.fail(
        archive_filter_count(archive_.get()) == 0 ? 0 : position(),
        cat("not a tar file, or damaged: ", reason == nullptr ? "it ends too soon" : reason));
  }

  Bytes bytes_;
  std::optional<Unpacker> unpacker_;
  std::string_view piece_;  ///< This is the last that was read, and it ends at `offset_`.
  u64 offset_ = 0;
  u64 members_end_ = 0;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// Returns the length of a member's key, or nothing for a member that WebDataset skips.
std::optional<u64> key_size(std::string_view path) {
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

Role tar_role(std::string_view name) {
  return ends_in(unpacked_name(name), {".tar", ".tgz", ".txz"}) ? Role::kShard : Role::kStray;
}

/// `visit` may be empty.
Probed read_tar(const ShardFiles& files, const ProbeContext& context,
                const DocumentVisitor& visit) {
  const File& file = files.data;
  if (file.status().size == 0) throw DataError(file.path(), "byte 0", "the file is empty");
  const Compression compression = sniff_compression(file);
  TarReader reader(file, compression, context.store.scratch());
  Extents extents(file, context.store);
  std::string key;
  std::set<std::string> fields;
  Range sample;
  u8 oddity = Oddity::kNone;
  std::string first_key;
  std::set<std::string> first_fields;
  std::string content;  // of the sample's members, without their headers
  const auto add_sample = [&] {
    if (fields.empty()) return;
    extents.add(sample.begin, sample.size());
    if (visit) visit(std::exchange(content, {}), TokenType::kBytes);
  };
  while (const auto member = reader.next(visit != nullptr)) {
    const auto size = key_size(member->name);
    if (!size) continue;
    if (fields.empty() || member->name.compare(0, *size, key) != 0) {
      add_sample();
      key = member->name.substr(0, *size);
      fields.clear();
      sample.begin = member->bytes.begin;
    }
    sample.end = member->bytes.end;
    content += member->content;
    const std::string field = lower_case(member->name.substr(*size));
    if (!fields.insert(field).second) {
      throw DataError(file.path(), cat("byte ", member->bytes.begin),
                      cat("the sample '", key, "' has a second '", field.substr(1), "'"));
    }
    if (extents.size() == 0) {
      first_key = key;
      first_fields.insert(field);
    } else if (key == first_key && !first_fields.contains(field)) {
      oddity = Oddity::kScattered;
    }
    if (fields.size() == 1 &&
        ends_in(unpacked_name(field), {".jsonl", ".parquet", ".arrow", ".tar"}))
      oddity = Oddity::kNested;
  }
  add_sample();
  if (!reader.has_clean_end()) oddity = Oddity::kLooseEnd;
  return extents.finish({.format = Format::kTar,
                         .token_type = TokenType::kBytes,
                         .compression = compression,
                         .oddity = oddity},
                        "", reader.position());
}

}  // namespace

extern const FormatDescriptor kTarFormat = {
    .role_of = tar_role,
    .probe = probe_by_reading<read_tar>,
    .read = read_tar,
    .has_distinct_head = false,
    .oddities = {.loose_end = "it does not end at its end mark, so it is cut short, or is several "
                              "tars of which only the first is read; write it again",
                 .nested = "its members are shards, and each would be one document; unpack it",
                 .scattered = "the members of a sample are not neighbours, so each would be a "
                              "sample of its own; write it again with `tar --sort=name`"},
};

}  // namespace corpuscat
