#include "scan/stored_shard.hpp"

#include <algorithm>

namespace corpuscat {

ShardFacts stored_facts(const FileTable& files, u64 file) {
  return {.bytes = files.bytes[file],
          .documents = files.first_document.range(file).size(),
          .tokens = files.tokens[file],
          .fingerprint = files.fingerprint[file],
          .content_hash = files.hash_of(file),
          .sample = files.sample_of(file),
          .data_offset = files.data_offset[file],
          .format = files.format_of(file),
          .token_type = files.type_of(file),
          .compression = files.compression_of(file),
          .is_packed = files.first_extent.range(file).empty()};
}

u32 stored_longest(const FileTable& files, u64 file) {
  std::vector<u32> lengths(files.first_document.range(file).size());
  stored_lengths(files, file, 0, lengths);
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

ShardOptions stored_options(const FileTable& files, u64 file, const ShardOptions& general) {
  ShardOptions options{.eod_id = general.eod_id, .bos_id = general.bos_id};
  const bool has_tokens = is_tokens(files.type_of(file));
  if (has_tokens) options.token_type = files.type_of(file);
  if (!files.column_of(file).empty())
    (has_tokens ? options.token_column : options.text_column) = files.column_of(file);
  return options;
}

void stored_lengths(const FileTable& files, u64 file, u64 first, std::span<u32> into) {
  if (into.empty()) return;
  const u64 start = files.first_document[file] + first;
  into[0] = static_cast<u32>(files.tokens_in_file(file, first).size());
  with_width(files.document_end.width(), [&]<class T>(T) {
    const auto* ends =
        reinterpret_cast<const T*>(files.document_end.slice({start, start + into.size()}).data());
    for (u64 i = 1; i < into.size(); ++i) into[i] = static_cast<u32>(ends[i] - ends[i - 1]);
  });
  files.document_end.page_out({start, start + into.size()});
}

void stored_offsets(const FileTable& files, u64 file, u64 first, std::span<u64> into) {
  const u64 start = files.first_extent[file] + first;
  for (u64 i = 0; i < into.size(); ++i) into[i] = files.extent_offset[start + i];
  files.extent_offset.page_out({start, start + into.size()});
}

}  // namespace corpuscat
