#pragma once

#include <string_view>

#include "scan/probe.hpp"

namespace corpuscat {

/// One name in a folder's listing. The name and a text, the detail, follow the struct in memory, so
/// only `ShardStore` can make one. Entries are sent between ranks as plain bytes.
struct Entry {
  enum class Kind : u8 {
    kFolder,
    kLinkToFolder,  ///< The detail is its real target.
    kHiddenFolder,
    kShard,
    kListedShard,  ///< A `FolderIndex` lists it, with the detail. The name may have folders.
    kBadIndex,     ///< The detail is the place of the fault, a line end, and the cause.
    kLoneData,     ///< It is a format's data file, and no index lies beside it.
    kStray,        ///< No format knows it. Only those that fms-fsdp would take get an entry.
    kBrokenLink,   ///< The detail is the reason.
    kUnknown,      ///< Its status could not be read, and the detail is the reason.
    kManifest,     ///< The detail is what `manifest_detail` gives.
    kWarning,      ///< The detail is a warning about it.
    kLikeShard,    ///< No format knows it, but its name resembles a shard's.
  };

  ProbeState state;
  u32 detail_bytes = 0;
  u16 name_bytes = 0;
  Kind kind = Kind::kShard;
  /// For a shard or lone data, this is one of the values of the descriptor that knows the name.
  /// Only the probe tells which of them the shard has.
  Format format{};

  bool is_folder() const { return kind == Kind::kFolder || kind == Kind::kLinkToFolder; }
  char* text() { return reinterpret_cast<char*>(this + 1); }
  std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_bytes}; }
  std::string_view detail() const { return {name().data() + name_bytes, detail_bytes}; }
  /// Returns the size with the name, the detail and the padding.
  u64 bytes() const { return sizeof(Entry) + ceil_div(u64{name_bytes} + detail_bytes, 8) * 8; }
};
static_assert(sizeof(Entry) <= 128 && std::is_trivially_copyable_v<Entry>);

}  // namespace corpuscat
