#include "catalog/describe.hpp"

#include <iomanip>

#include "base/text.hpp"
#include "catalog/tables.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

Json describe_stored(const FileTable& files, const SplitTable& split) {
  std::vector<SegmentCounts> segments;
  for (const SegmentTable& segment : split.segments) {
    SegmentCounts& counts =
        segments.emplace_back(SegmentCounts{segment.name, segment.seq_len, segment.is_best_fit});
    for (u64 c = 0; c < split.corpus.size(); ++c)
      counts.corpora.push_back(
          {segment.weight.as_double(c), segment.drawn[c], segment.documents[c], segment.tokens[c]});
  }
  std::vector<std::string_view> names;
  for (u64 c = 0; c < split.corpus.size(); ++c) names.push_back(files.corpus_name[split.corpus[c]]);
  return describe_split(names, segments);
}

u64 samples_of(const SegmentCounts& segment) {
  u64 samples = 0;
  for (const auto& corpus : segment.corpora) samples += corpus.samples;
  return samples;
}

std::string mixture_table(const std::string& title, const Json& split) {
  std::vector<Row> rows = {{printable(title), "asked", "obtained", "samples", "epochs"}};
  for (const Json& corpus : split["corpora"]) {
    rows.push_back({printable(corpus["name"].get<std::string>()),
                    fixed(100 * corpus["weight"].get<double>(), 3) + "%",
                    fixed(100 * ratio(corpus["samples"], split["samples"]), 3) + "%",
                    with_commas(corpus["samples"]), fixed(corpus["epochs"], 2)});
  }
  return aligned(rows);
}

}  // namespace

Json describe_split(const std::vector<std::string_view>& names,
                    const std::vector<SegmentCounts>& segments) {
  u64 samples = 0;
  std::vector<u64> sizes;
  for (const SegmentCounts& segment : segments) samples += sizes.emplace_back(samples_of(segment));
  Json corpora = Json::array();
  for (u64 c = 0; c < names.size(); ++c) {
    double weight = 0;
    double epochs = 0;
    u64 drawn = 0;
    for (u64 k = 0; k < segments.size(); ++k) {
      const auto& own = segments[k].corpora[c];
      weight += own.weight * (segments.size() == 1 ? 1 : ratio(sizes[k], samples));
      const u64 each = segments[k].seq_len + (segments[k].is_best_fit ? 1 : 0);
      epochs +=
          each == 0 ? ratio(own.samples, own.documents) : ratio(own.samples * each, own.tokens);
      drawn += own.samples;
    }
    const auto& last = segments.back().corpora[c];
    corpora.push_back({{"name", names[c]},
                       {"weight", weight},
                       {"samples", drawn},
                       {"documents", last.documents},
                       {"tokens", segments.back().seq_len == 0 ? Json() : Json(last.tokens)},
                       {"epochs", epochs}});
  }
  Json facts = {
      {"samples", samples}, {"seq_len", segments.back().seq_len}, {"corpora", std::move(corpora)}};
  for (u64 k = 0, first = 0; segments.size() > 1 && k < segments.size(); first += sizes[k++]) {
    Json own = {{"name", segments[k].name}, {"first_sample", first}};
    own.update(describe_split(names, {segments[k]}));
    facts["segments"].push_back(std::move(own));
  }
  return facts;
}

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
    u64 count = 0;
    u64 documents = 0;
    for (u64 f = members.begin; f < members.end; ++f) {
      if (files.is_retired(f)) continue;
      ++count;
      documents += files.first_document.range(f).size();
    }
    facts["corpora"].push_back({{"name", files.corpus_name[c]},
                                {"files", count},
                                {"documents", documents},
                                {"tokens", count == 0 ? Json() : files.tokens_of(members)}});
  }
  facts["excluded_documents"] = files.excluded.size();
  facts["splits"] = Json::object();
  for (const SplitTable& split : split_tables(catalog))
    facts["splits"][split.name] = describe_stored(files, split);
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
  if (manifest.contains("ancestors")) {
    const Json& parent = manifest["ancestors"].at(0);
    text += cat("parent    ", printable(parent.at("snapshot_id").get<std::string>()),
                ", up to sample ", with_commas(parent.at("samples")), "\n");
  }
  if (manifest.contains("order")) {
    text += cat("order     ", printable(manifest["order"].get<std::string>()), ", seed ",
                manifest.at("seed"), "\n");
  }
  for (const SplitTable& split : split_tables(catalog)) {
    text +=
        cat(std::left, std::setw(9), printable(split.name), " ",
            counted(split.corpus_index.size(), "sample"),
            split.segments.back().seq_len == 0
                ? " of one document"
                : " at sequence length " + with_commas(split.segments.back().seq_len),
            split.segments.size() > 1 ? cat(" in the last of ", split.segments.size(), " segments")
                                      : "",
            "\n");
  }
  return text;
}

std::string mixture_tables(const Json& facts) {
  std::vector<Row> rows = {{"corpus", "files", "documents", "tokens"}};
  for (const Json& corpus : facts.at("corpora")) {
    rows.push_back({printable(corpus["name"].get<std::string>()), with_commas(corpus["files"]),
                    with_commas(corpus["documents"]),
                    corpus["tokens"].is_null() ? (corpus["files"] == 0 ? "0" : "text")
                                               : with_commas(corpus["tokens"])});
  }
  std::string text = aligned(rows);
  for (const auto& [name, split] : facts["splits"].items()) {
    text += mixture_table(name, split);
    for (const Json& segment : split.value("segments", Json::array())) {
      const std::string phase = segment["name"];
      text += mixture_table(cat(name, " from ", with_commas(segment["first_sample"]),
                                phase.empty() ? "" : ", " + phase),
                            segment);
    }
  }
  return text;
}

}  // namespace corpuscat
