#pragma once

#include <string_view>

#include "base/errors.hpp"
#include "formats/shard.hpp"

namespace corpuscat {

// Every rank holds an `Entry` for every file, so each byte here is 10 MB at 10 M files.

/// What is known of one shard. It travels to every rank; its documents stay with its holder.
struct Probe {
  enum class State : u8 { kUnseen, kWanted, kIdentified, kDone, kBad };
  /// Where the documents are: in the holder's memory, or in a row of the reused or parent catalog.
  enum class Home : u8 { kHolder, kReused, kParent };

  ShardFacts facts;
  u64 stamp = 0;     ///< see `Memo`; until the probe is done, that of the data alone
  u64 identity = 0;  ///< the same for all names of the shard; a mere hint until `settle`
  union {
    void* held = nullptr;
    u64 row;
  };
  u32 holder = 0;  ///< the rank that probed it
  u32 remark = 0;  ///< among the holder's
  u32 options = 0;
  State state = State::kUnseen;
  Home home = Home::kHolder;
  u8 uses = 0;  ///< scratch, for finding shards that share it
  bool may_have_other_names : 1 = false;
  bool is_zipped : 1 = false;  ///< a Mosaic shard of which only the compressed file is there
  bool is_recalled : 1 = false;
};

/// The words of a probe. Most probes have none, or the same as many others.
struct Remark {
  std::string column;
  /// A path that begins with a dot follows the shard's stem, whichever name that has.
  std::vector<Fault> faults;

  void fields(auto& archive) { archive(column, faults); }
};

/// A name in a folder. Its name and detail follow it in memory, so only `ShardStore` makes one.
struct Entry {
  enum class Kind : u8 {
    kFolder,
    kLinkToFolder,  ///< the detail is its real target
    kHiddenFolder,
    kShard,
    kMosaicShard,  ///< the name may have folders, and the detail is its object in an index.json
    kBadIndex,     ///< the detail is the place, a line end, and the cause
    kLoneData,     ///< no index is beside it
    kStray,        ///< only those that fms-fsdp would take
    kBrokenLink,   ///< the detail is why
    kUnknown,      ///< it could not be looked at, and the detail is why
    kManifest,     ///< the detail is its ending and its paths, each followed by a zero
    kDoubt,        ///< the detail is a warning
    kUnread,       ///< it resembles a shard
  };

  Probe probe;
  u32 detail_bytes = 0;
  u16 name_bytes = 0;
  Kind kind = Kind::kShard;

  bool is_folder() const { return kind == Kind::kFolder || kind == Kind::kLinkToFolder; }
  char* text() { return reinterpret_cast<char*>(this + 1); }
  std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_bytes}; }
  std::string_view detail() const { return {name().data() + name_bytes, detail_bytes}; }
  /// With the text and the padding.
  u64 bytes() const { return sizeof(Entry) + ceil_div(u64{name_bytes} + detail_bytes, 8) * 8; }
};
static_assert(sizeof(Entry) <= 128 && std::is_trivially_copyable_v<Entry>);

}  // namespace corpuscat
