#pragma once

#include "catalog/catalog_file.hpp"

namespace corpuscat {

struct SegmentCounts {
  struct Corpus {
    double weight;
    u64 samples;
    u64 documents;  ///< in one epoch
    u64 tokens;     ///< likewise
  };

  std::string name;
  u64 seq_len;
  bool is_best_fit;
  std::vector<Corpus> corpora;
};

/// One split's part of `describe`.
nlohmann::ordered_json describe_split(const std::vector<std::string_view>& names,
                                      const std::vector<SegmentCounts>& segments);

/// What `info --json` prints.
nlohmann::ordered_json describe(const CatalogFile& catalog);
/// A few lines: the snapshot id, the data and the size of each split.
std::string headline(const CatalogFile& catalog);
/// The corpora, and for each split the mixture asked for beside the one obtained.
std::string mixture_tables(const nlohmann::ordered_json& facts);

/// JSON on one line, or indented and with a line end. Bytes that are not UTF-8 become U+FFFD.
std::string json_line(const nlohmann::ordered_json& value);
std::string json_text(const nlohmann::ordered_json& value);

}  // namespace corpuscat
