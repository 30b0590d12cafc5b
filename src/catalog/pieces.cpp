#include "catalog/pieces.hpp"

#include "base/text.hpp"
#include "formats/shard.hpp"

namespace corpuscat {

u64 find_pieces(const CatalogFile& catalog, const FileTable& files, const SplitTable& split,
                u64 number, u64 sample, u64 extra, std::vector<Piece>& pieces) {
  auto segment = split.segments.rbegin();
  while (segment + 1 != split.segments.rend() && segment->first_sample[number] > sample) ++segment;
  const u64 row =
      segment->first_row[number] +
      segment->shuffle[segment->first_shuffled[number] + sample - segment->first_sample[number]];
  const Range positions = segment->first_position.range(number);
  const Range corpus_files = files.corpus_first_file.range(split.corpus[number]);
  const u64 corpus_start = files.first_document[corpus_files.begin];
  const u64 start = positions.begin + segment->row_position[row];
  // Documents lie far apart, so ask for the first few at once and not one cache miss at a time.
  for (u64 position = start; position < least(start + 8, positions.end); ++position) {
    files.document_end.prefetch(corpus_start + segment->order[position]);
  }

  pieces.clear();
  u64 skip = segment->row_offset[row];
  u64 wanted = segment->seq_len + extra;
  for (u64 position = start; wanted > 0 && position < positions.end; ++position, skip = 0) {
    const u64 document = corpus_start + segment->order[position];
    const u64 file = files.file_of(document, corpus_files);
    const u64 in_file = document - files.first_document[file];
    const Range tokens = files.tokens_in_file(file, in_file);
    const u64 length = tokens.size();
    const u64 count = least(wanted, length - skip);
    const u64 width = width_of(static_cast<TokenType>(files.token_type[file]));
    const Range extents = files.first_extent.range(file);
    const u64 first_byte =
        skip * width + (extents.empty() ? files.data_offset[file] + tokens.begin * width
                                        : files.extent_offset[extents.begin + in_file]);
    const u64 size = files.bytes[file];
    if (skip > length || first_byte > size || count * width > size - first_byte) {
      catalog.damaged(cat("document ", document), "it does not lie in its shard");
    }
    if (count > 0)
      pieces.push_back(
          {file, in_file, {skip, skip + count}, {first_byte, first_byte + count * width}});
    wanted -= count;
  }
  return segment->seq_len + extra;
}

}  // namespace corpuscat
