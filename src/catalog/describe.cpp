#include "catalog/describe.hpp"

#include <iomanip>

#include "base/text.hpp"
#include "catalog/tables.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

double ratio(u64 part, u64 whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string fixed(double value, int digits) {
  return cat(std::fixed, std::setprecision(digits), value);
}

/// The first column is set to the left, and the rest to the right.
std::string aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      text += i == 0 ? row[i] + gap : cat("  ", gap, row[i]);
    }
    text += '\n';
  }
  return text;
}

Json describe_split(const FileTable& files, const SplitTable& split) {
  const SegmentTable& last = split.segments.back();
  Json corpora = Json::array();
  for (u64 c = 0; c < split.corpus.size(); ++c) {
    u64 tokens_served = 0;
    for (const SegmentTable& segment : split.segments)
      tokens_served += segment.drawn[c] * segment.seq_len;
    corpora.push_back({{"name", files.corpus_name[split.corpus[c]]},
                       {"weight", last.weight.as_double(c)},
                       {"samples", split.drawn(c)},
                       {"documents", last.documents[c]},
                       {"tokens", last.seq_len == 0 ? Json() : Json(last.tokens[c])},
                       {"epochs", last.seq_len == 0 ? ratio(split.drawn(c), last.documents[c])
                                                    : ratio(tokens_served, last.tokens[c])}});
  }
  return {{"samples", split.corpus_index.size()},
          {"seq_len", last.seq_len},
          {"corpora", std::move(corpora)}};
}

}  // namespace

std::string json_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json describe(const CatalogFile& catalog) {
  const FileTable files(catalog);
  Json facts = {{"snapshot_id", catalog.snapshot_id()}};
  facts.update(catalog.manifest());
  for (u64 r = 0; r < files.roots.size(); ++r) facts["roots"].push_back(files.roots[r]);
  for (u64 c = 0; c < files.corpus_name.size(); ++c) {
    const Range members = files.corpus_first_file.range(c);
    facts["corpora"].push_back(
        {{"name", files.corpus_name[c]},
         {"files", members.size()},
         {"documents", files.first_document[members.end] - files.first_document[members.begin]},
         {"tokens", files.tokens_of(members)}});
  }
  facts["splits"] = Json::object();
  for (const SplitTable& split : split_tables(catalog))
    facts["splits"][split.name] = describe_split(files, split);
  return facts;
}

std::string headline(const CatalogFile& catalog) {
  const Json& manifest = catalog.manifest();
  const u64 corpora = catalog.strings("corpora/name").size();
  std::string text =
      cat("catalog   ", printable(catalog.path()), ", ", counted(catalog.bytes(), "byte"),
          "\nsnapshot  ", printable(catalog.snapshot_id()), "\ndata      ", with_commas(corpora),
          corpora == 1 ? " corpus, " : " corpora, ", counted(manifest.at("files"), "file"), ", ",
          counted(manifest.at("documents"), "document"), ", ",
          counted(manifest.at("tokens"), "token"), "\n");
  if (!manifest.at("tokenizer").is_null())
    text += cat("tokenizer ", json_line(manifest["tokenizer"]), "\n");
  if (manifest.contains("order")) {
    text += cat("order     ", printable(manifest["order"].get<std::string>()), ", seed ",
                manifest.at("seed"), "\n");
  }
  for (const SplitTable& split : split_tables(catalog)) {
    text += cat(std::left, std::setw(9), printable(split.name), " ",
                counted(split.corpus_index.size(), "sample"),
                split.segments.back().seq_len == 0
                    ? " of one document"
                    : " at sequence length " + with_commas(split.segments.back().seq_len),
                "\n");
  }
  return text;
}

std::string mixture_tables(const CatalogFile& catalog) {
  const Json facts = describe(catalog);
  const auto name_of = [](const Json& corpus) {
    return printable(corpus["name"].get<std::string>());
  };
  std::vector<Row> rows = {{"corpus", "files", "documents", "tokens"}};
  for (const Json& corpus : facts.at("corpora")) {
    rows.push_back({name_of(corpus), with_commas(corpus["files"]), with_commas(corpus["documents"]),
                    corpus["tokens"].is_null() ? "text" : with_commas(corpus["tokens"])});
  }
  std::string text = aligned(rows);
  for (const auto& [name, split] : facts["splits"].items()) {
    rows = {{printable(name), "asked", "obtained", "samples", "epochs"}};
    for (const Json& corpus : split["corpora"]) {
      rows.push_back({name_of(corpus), fixed(100 * corpus["weight"].get<double>(), 3) + "%",
                      fixed(100 * ratio(corpus["samples"], split["samples"]), 3) + "%",
                      with_commas(corpus["samples"]), fixed(corpus["epochs"], 2)});
    }
    text += aligned(rows);
  }
  return text;
}

}  // namespace corpuscat
