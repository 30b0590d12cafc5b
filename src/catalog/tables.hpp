#pragma once

#include "catalog/catalog_file.hpp"
#include "formats/shard.hpp"

// The arrays of a catalog, by name. docs/format.md says what each holds.
namespace corpuscat {

struct FileTable {
  explicit FileTable(const CatalogFile& file);
  u64 size() const { return path.size(); }
  /// The file that holds a document, which is numbered among all documents.
  u64 file_of(u64 document, Range files) const;
  TokenType type_of(u64 file) const { return static_cast<TokenType>(token_type[file]); }
  Format format_of(u64 file) const { return static_cast<Format>(format[file]); }
  Compression compression_of(u64 file) const {
    return compression.size() == 0 ? Compression::kNone
                                   : static_cast<Compression>(compression[file]);
  }
  std::string full_path(u64 file) const;
  /// Null if all the files hold text.
  nlohmann::ordered_json tokens_of(Range files) const;
  /// Which of its file's tokens are those of the file's document number `in_file`.
  Range tokens_in_file(u64 file, u64 in_file) const;

  Strings roots;
  Strings corpus_name;
  Array corpus_first_file;
  Strings path;
  Array root, bytes, tokens, fingerprint, token_type, is_repeat, data_offset, first_document,
      first_extent;
  Array format;
  Array compression;
  Array first_wrap;
  Array document_end;
  Array document_wrap;
  Array extent_offset;
};

struct SegmentTable {
  SegmentTable(const CatalogFile& file, const std::string& group,
               const nlohmann::ordered_json& facts);

  Range samples;
  u64 seq_len;
  Array weight, first_sample, drawn, documents, tokens, first_position, first_row, first_shuffled;
  Array order, row_position, row_offset, shuffle;
};

struct SplitTable {
  SplitTable(const CatalogFile& file, const nlohmann::ordered_json& facts);
  /// How many samples one of its corpora supplies.
  u64 drawn(u64 number) const {
    return segments.back().first_sample[number] + segments.back().drawn[number];
  }

  std::string name;
  Array corpus, corpus_index, corpus_sample;
  std::vector<SegmentTable> segments;
};

std::vector<SplitTable> split_tables(const CatalogFile& file);

}  // namespace corpuscat
