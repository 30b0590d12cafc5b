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
  /// Only samples from before a run was continued use it.
  bool is_retired(u64 file) const { return retired.size() != 0 && retired[file] != 0; }
  /// Whether it counts in totals and lists.
  bool counts(u64 file) const { return is_repeat[file] == 0 && !is_retired(file); }
  /// Zero if the file was not hashed.
  u64 hash_of(u64 file) const { return hash.size() == 0 ? 0 : hash[file]; }
  u64 corpus_of(u64 file) const;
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
  // These are empty in a catalog that has no use for them.
  Array hash, retired, first_segment, excluded;
  Strings column, entry;
};

struct SegmentTable {
  SegmentTable(const CatalogFile& file, const std::string& group,
               const nlohmann::ordered_json& facts);

  /// Whether a corpus's `position`th document is cut to a piece, and to which of its tokens.
  std::optional<Range> piece(u64 number, u64 position) const;
  /// Where in `order` a corpus's row begins, and where it must end at the latest.
  Range positions_of(u64 number, u64 row) const;

  Range samples;
  u64 seq_len;
  std::string name;
  bool is_best_fit;
  bool mingles;  ///< its epochs are shuffled together, as Megatron's are

  Array weight, first_sample, drawn, documents, tokens, first_position, first_row, first_shuffled;
  Array order, row_position, row_offset, shuffle;
  // These are empty in a segment without pieces.
  Array next_epoch, carried, first_piece, piece_start, piece_length;
};

struct SplitTable {
  SplitTable(const CatalogFile& file, const nlohmann::ordered_json& facts);
  /// How many samples one of its corpora supplies.
  u64 drawn(u64 number) const {
    return segments.back().first_sample[number] + segments.back().drawn[number];
  }

  /// The segment in which a corpus supplies its `sample`th sample.
  const SegmentTable& segment_of(u64 number, u64 sample) const;

  std::string name;
  Array corpus, corpus_index, corpus_sample;
  std::vector<SegmentTable> segments;
};

std::vector<SplitTable> split_tables(const CatalogFile& file);

/// Throws DataError if the catalog has no such split.
SplitTable split_table(const CatalogFile& file, const std::string& name);

}  // namespace corpuscat
