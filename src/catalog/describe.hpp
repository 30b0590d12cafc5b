#pragma once

#include "catalog/catalog_file.hpp"
#include "catalog/segment.hpp"

namespace corpuscat {

/// What some shards hold. Excluded documents are part of the first counts.
struct DataCounts {
  u64 files = 0;
  u64 documents = 0;
  u64 tokens = 0;
  u64 excluded_documents = 0;
  u64 excluded_tokens = 0;
  bool has_tokens = false;  ///< otherwise it is all text, and its "tokens" are bytes

  void add(const DataCounts& more);
  /// As totals, or as the entry of the corpus `name`.
  nlohmann::ordered_json describe(std::optional<std::string_view> name = {}) const;
};

/// The tokens of the train split among `splits`, or null if they are not known.
nlohmann::ordered_json training_tokens(const nlohmann::ordered_json& splits);
/// A corpus's share of its split's tokens or, if a sample is a document, of its samples.
double obtained_share(const nlohmann::ordered_json& split, const nlohmann::ordered_json& corpus);
/// The lines on excluded documents and training tokens.
std::string totals_text(const nlohmann::ordered_json& facts);

/// One split's part of `describe`.
nlohmann::ordered_json describe_split(const std::vector<std::string>& names,
                                      const std::vector<Segment>& segments);

/// What `info --json` prints.
nlohmann::ordered_json describe(const CatalogFile& catalog);
/// A few lines: the snapshot id, the data and the size of each split. `facts` is `describe`'s.
std::string headline(const CatalogFile& catalog, const nlohmann::ordered_json& facts);
/// The cells of two tables on the `selection` of `describe`, each with its header first: what each
/// rule kept, and the values that each quantile has.
std::vector<std::vector<std::string>> rule_rows(const nlohmann::ordered_json& selection);
std::vector<std::vector<std::string>> quantile_rows(const nlohmann::ordered_json& selection);
/// The corpora, the phases, and for each split the mixture asked for beside the one obtained.
std::string mixture_tables(const nlohmann::ordered_json& facts);

/// JSON on one line, or indented and with a line end. Bytes that are not UTF-8 become U+FFFD.
std::string json_line(const nlohmann::ordered_json& value);
std::string json_text(const nlohmann::ordered_json& value);

}  // namespace corpuscat
