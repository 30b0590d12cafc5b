#pragma once

#include "formats/shard.hpp"
#include "storage/file.hpp"

// The probes, one in each file of this folder. Each throws DataError for a bad file, and takes no
// more memory than the file's real content calls for.
namespace corpuscat {

/// A Megatron `.idx` of up to this size is read in one call.
inline constexpr u64 kSmallIndexBytes = 16384;

/// Reads a Megatron `.idx` and checks it against the size of its `.bin`, which is not opened.
Probed probe_megatron(const File& index, const std::string& data_path, u64 data_bytes,
                      const ProbeContext& context);
/// Whether an `.idx` is another tool's: it has no `.bin` beside it, and not Megatron's first bytes.
bool is_foreign_index(const std::string& path);
/// `entry` is the shard's object in its `index.json`. `file` is its data, plain or compressed.
Probed probe_mosaic(const File& file, std::string_view entry, const ProbeContext& context);
Probed probe_arrow(const File& file, const ProbeContext& context);
Probed probe_parquet(const File& file, const ProbeContext& context);
Probed probe_flat(const File& file, const ProbeContext& context);
Probed probe_jsonl(const File& file, const ProbeContext& context);
Probed probe_tar(const File& file, const ProbeContext& context);

/// Calls the right one of those, takes the content sample, and serves `context.visit`. `index` is a
/// Megatron shard's and `entry` a Mosaic shard's; for other shards they are null and empty.
Probed probe_shard(const File& data, const File* index, std::string_view entry,
                   const ProbeContext& context);

/// The same for equal tokens, whatever their type and the format that they are stored in.
u64 document_hash(std::string_view content, TokenType type);

using FileProbe = Probed (*)(const File&, const ProbeContext&);

/// What a file's name says that it is.
enum class Role : u8 { kStray, kShard, kMegatronIndex, kMegatronData, kMosaicIndex, kMosaicData };

Role role_of(std::string_view name);
/// The probe for a name whose role is `kShard`, and else null.
FileProbe probe_for(std::string_view name);
/// The files that may describe a flat array, and none for another shard.
std::vector<std::string> side_files_of(const std::string& path);
/// A name without the ending of a compression that is read.
std::string_view unpacked_name(std::string_view name);
/// Whether a file that is no shard looks like one all the same: it is in a compression that is not
/// read, is a download that did not finish, or has an ending that is nearly right.
bool resembles_shard(std::string_view name);
/// Whether a plain `.json` file is JSON Lines, as Spark and Hugging Face name them.
bool holds_json_lines(const std::string& path);
/// For a message about files that are no shards: an ending such as ".jsonl.lz4", or a whole name
/// that has none. Megatron's cached sample indices are `kIndexCache`.
std::string_view kind_of_file(std::string_view name);
inline constexpr std::string_view kIndexCache = "Megatron's index cache";

/// Whether fms-fsdp's loader takes a file of this name.
bool is_taken_by_fms(std::string_view name);

}  // namespace corpuscat
