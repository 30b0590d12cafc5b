#include "pipeline/split_arrays.hpp"

namespace corpuscat {
namespace {

u64 last_of(u64 count) { return most(count, 1) - 1; }

void add_stream_tables(CatalogWriter& writer, const std::string& group, const SplitPlan& plan) {
  const auto& list = plan.streams.list;
  const u64 count = plan.streams.size();
  const auto add = [&](const char* name, u64 size, u64 Stream::*member) {
    writer.add_table(group + name, size, [&list, member](u64 c) { return list[c].*member; });
  };
  writer.add_doubles(group + "weight", plan.weights);
  writer.add_table(group + "first_sample", count, [](u64 /*corpus*/) { return 0; });
  writer.add_table(group + "samples", count, [&plan](u64 c) { return plan.blend.counts()[c]; });
  add("documents", count, &Stream::documents);
  add("tokens", count, &Stream::tokens);
  add("first_position", count + 1, &Stream::first_position);
  add("first_row", count + 1, &Stream::first_row);
  add("first_shuffled", count + 1, &Stream::first_shuffled);
}

}  // namespace

SplitSinks declare_split(CatalogWriter& writer, const Inventory& inventory, const SplitPlan& plan,
                         nlohmann::ordered_json& manifest) {
  const SplitRequest& request = plan.request;
  const u64 samples = plan.blend.size();
  nlohmann::ordered_json facts = {
      {"name", request.name}, {"samples", samples}, {"requested", nullptr}};
  if (request.samples) facts["requested"] = *request.samples;
  facts["segments"].push_back(
      {{"first_sample", 0}, {"samples", samples}, {"seq_len", plan.streams.seq_len}});
  manifest["splits"].push_back(std::move(facts));

  u64 documents = 0;
  u64 positions = 0;
  u64 rows = 0;
  u64 longest = 0;
  for (u64 c = 0; c < plan.streams.size(); ++c) {
    const Stream& stream = plan.streams.list[c];
    const Corpus& corpus = inventory.corpora[request.corpora.begin + c];
    if (stream.epochs == 0) continue;
    documents = most(documents, corpus.documents.size());
    positions = most(positions, stream.positions());
    rows = most(rows, stream.rows);
    for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s)
      longest = most(longest, inventory.shards[s].facts.longest);
  }

  const std::string split = "splits/" + request.name + "/";
  const std::string segment = split + "0/";
  const Stream& totals = plan.streams.totals();
  writer.add_table(split + "corpus", request.corpora.size(),
                   [first = request.corpora.begin](u64 c) { return first + c; });
  add_stream_tables(writer, segment + "streams/", plan);
  return {writer.declare(split + "corpus_index", samples, request.corpora.size() - 1),
          writer.declare(split + "corpus_sample", samples,
                         last_of(std::ranges::max(plan.blend.counts()))),
          {writer.declare(segment + "order", totals.first_position, last_of(documents)),
           writer.declare(segment + "row_position", totals.first_row, last_of(positions)),
           writer.declare(segment + "row_offset", totals.first_row, longest)},
          writer.declare(segment + "shuffle", totals.first_shuffled, last_of(rows))};
}

}  // namespace corpuscat
