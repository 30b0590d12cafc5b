#include "scan/stored_shard.hpp"

#include <algorithm>

namespace corpuscat {
namespace {

template <class Visit>
void each_length(const FileTable& files, u64 file, const Visit& visit) {
  const Range documents = files.first_document.range(file);
  with_width(files.document_end.width(), [&]<class T>(T) {
    const auto* ends = reinterpret_cast<const T*>(files.document_end.slice(documents).data());
    if (!documents.empty()) visit(0, static_cast<u32>(ends[0]));
    for (u64 i = 1; i < documents.size(); ++i) visit(i, static_cast<u32>(ends[i] - ends[i - 1]));
  });
}

}  // namespace

ShardFacts stored_facts(const FileTable& files, u64 file) {
  u32 longest = 0;
  each_length(files, file,
              [&](u64 /*number*/, u32 length) { longest = std::max(longest, length); });
  return {.bytes = files.bytes[file],
          .documents = files.first_document.range(file).size(),
          .tokens = files.tokens[file],
          .fingerprint = files.fingerprint[file],
          .content_hash = files.hash.size() == 0 ? 0 : files.hash[file],
          .data_offset = files.data_offset[file],
          .longest = longest,
          .format = files.format_of(file),
          .token_type = files.type_of(file),
          .compression = files.compression_of(file),
          .is_packed = files.first_extent.range(file).empty()};
}

ShardDocuments stored_documents(const FileTable& files, u64 file, DocumentStore& store) {
  const Range extents = files.first_extent.range(file);
  const ShardDocuments documents{store.take<u32>(files.first_document.range(file).size()),
                                 store.take<u64>(extents.size())};
  each_length(files, file, [&](u64 number, u32 length) { documents.lengths[number] = length; });
  for (u64 i = 0; i < extents.size(); ++i)
    documents.offsets[i] = files.extent_offset[extents.begin + i];
  return documents;
}

}  // namespace corpuscat
