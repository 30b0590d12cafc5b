#include "scan/difference.hpp"

#include "base/text.hpp"

namespace corpuscat {

std::string size_difference(const FileTable& files, u64 file, u64 bytes) {
  if (bytes == files.bytes[file]) return "";
  return cat("the shard has changed: it has ", counted(bytes, "byte"), ", and the catalog says ",
             with_commas(files.bytes[file]));
}

std::string difference(const FileTable& files, u64 file, const ShardFacts& found) {
  if (found.bytes != files.bytes[file]) return size_difference(files, file, found.bytes);
  if (found.fingerprint != files.fingerprint[file] ||
      found.data_offset != files.data_offset[file] || found.token_type != files.type_of(file))
    return "the shard has changed: its documents differ from the catalog's fingerprint";
  const u64 sample = files.sample_of(file).whole;
  if (sample != 0 && sample != found.sample.whole)
    return "the shard has changed: its content differs from the catalog's content sample";
  const u64 stored = files.hash_of(file);
  return stored != 0 && found.content_hash != 0 && stored != found.content_hash
             ? "the shard has changed: its content differs from the catalog's hash"
             : "";
}

}  // namespace corpuscat
