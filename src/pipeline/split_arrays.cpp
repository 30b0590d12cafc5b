#include "pipeline/split_arrays.hpp"

#include "catalog/array_names.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

u64 last_of(u64 count) { return most(count, 1) - 1; }

bool has_pieces(const Segment& segment) {
  return segment.storage.is_trimmed ||
         std::ranges::any_of(segment.streams, [](const StreamCounts& stream) {
           return stream.pieces + stream.next_epoch != 0;
         });
}

/// Adds a segment's `streams/` arrays. Returns the sums of those counts that have an offset table.
StreamCounts add_stream_tables(CatalogWriter& writer, const std::string& group,
                               const Segment& segment, const std::vector<u64>& before) {
  const auto& streams = segment.streams;
  StreamCounts totals;
  const auto add = [&](const char* name, u64 StreamCounts::*member) {
    writer.add_table(group + name, streams.size(),
                     [&streams, member](u64 c) { return streams[c].*member; });
  };
  const auto add_starts = [&](const char* name, u64 StreamCounts::*member) {
    std::vector<u64> starts = {0};
    for (const StreamCounts& stream : streams) starts.push_back(totals.*member += stream.*member);
    writer.add_table(group + name, starts.size(), [starts](u64 c) { return starts[c]; });
  };
  writer.add_doubles(group + arrays::kStreamsWeight, segment.weights);
  writer.add_table(group + arrays::kStreamsFirstSample, before.size(),
                   [before](u64 c) { return before[c]; });
  add(arrays::kStreamsSamples, &StreamCounts::samples);
  add(arrays::kStreamsDocuments, &StreamCounts::documents);
  add(arrays::kStreamsTokens, &StreamCounts::tokens);
  add_starts(arrays::kStreamsFirstPosition, &StreamCounts::positions);
  add_starts(arrays::kStreamsFirstRow, &StreamCounts::rows);
  add_starts(arrays::kStreamsFirstShuffled, &StreamCounts::shuffled);
  if (!has_pieces(segment)) return totals;
  add(arrays::kStreamsNextEpoch, &StreamCounts::next_epoch);
  add(arrays::kStreamsCarried, &StreamCounts::carried);
  add_starts(arrays::kStreamsFirstPiece, &StreamCounts::pieces);
  if (!segment.storage.is_trimmed) return totals;
  add(arrays::kStreamsRestPositions, &StreamCounts::rest_positions);
  add(arrays::kStreamsEpochPositions, &StreamCounts::epoch_positions);
  return totals;
}

/// The largest counts among a segment's streams. They decide the width of its arrays.
struct Bounds {
  u64 documents = 0;
  u64 positions = 0;
  u64 rows = 0;
  u64 longest = 0;

  /// `longest_of` has the longest document of each corpus of the split.
  Bounds(const Inventory& inventory, const SplitRequest& request,
         const std::vector<u64>& longest_of, const Segment& segment) {
    for (u64 c = 0; c < request.streams(); ++c) {
      const StreamCounts& stream = segment.streams[c];
      const Corpus& corpus = inventory.corpora[request.corpus_of(c)];
      if (stream.positions == 0) continue;
      documents = most(documents, corpus.documents.size());
      positions = most(positions, stream.positions);
      rows = most(rows, stream.rows);
      longest = most(longest, longest_of[request.corpus_of(c) - request.corpora.begin]);
    }
  }
};

std::vector<u64> longest_documents(const Inventory& inventory, Range corpora) {
  std::vector<u64> longest(corpora.size());
  for (u64 c = 0; c < corpora.size(); ++c) {
    for (const Shard& shard : inventory.shards_of(inventory.corpora[corpora.begin + c]))
      longest[c] = most(longest[c], shard.facts().longest);
  }
  return longest;
}

StartSinks declare_start(CatalogWriter& writer, const std::string& group, u64 documents,
                         const Segment& segment, u64 longest) {
  const u64 words = ceil_div(documents, DistributedBitmap::kWordBits);
  StartSinks sinks{writer.declare(group + arrays::kStartMembers, words, UINT64_MAX), {}};
  for (const u64 pieces : segment.storage.unread_pieces) {
    const std::string own = arrays::unread_group(group, sinks.unread.size());
    sinks.unread.push_back(
        {writer.declare(own + arrays::kUnreadWhole, words, UINT64_MAX),
         writer.declare(own + arrays::kUnreadPieceDocument, pieces, last_of(documents)),
         writer.declare(own + arrays::kUnreadPieceStart, pieces, longest),
         writer.declare(own + arrays::kUnreadPieceLength, pieces, longest)});
  }
  if (segment.storage.has_streams)
    sinks.streams =
        &writer.declare(group + arrays::kStartStream, documents, segment.streams.size() - 1);
  return sinks;
}

/// Adds the arrays that say which corpus, or which group of one, each stream is.
void add_streams(CatalogWriter& writer, const SplitRequest& request) {
  const std::string split = arrays::split_group(request.name);
  const u64 count = request.streams();
  writer.add_table(split + arrays::kCorpus, count,
                   [&request](u64 s) { return request.corpus_of(s); });
  if (request.groups.empty()) return;
  writer.add_strings(split + arrays::kGroup, count,
                     [&request](u64 s, std::string& to) { to += request.groups[s].name; });
  writer.add_table(split + arrays::kIsRetired, count,
                   [&request](u64 s) { return request.is_retired(s) ? 1 : 0; });
}

void add_facts(const SplitPlan& plan, Json& manifest) {
  const auto need = [&](const char* feature) {
    if (std::ranges::count(manifest["features"], Json(feature)) == 0)
      manifest["features"].push_back(feature);
  };
  Json facts = {{"name", plan.request.name}, {"samples", 0}, {"requested", nullptr}};
  if (plan.request.samples) facts["requested"] = *plan.request.samples;
  u64 samples = 0;
  for (const Segment& segment : plan.segments) {
    Json own = {
        {"first_sample", samples}, {"samples", segment.samples()}, {"seq_len", segment.seq_len}};
    if (!segment.name.empty()) own["name"] = segment.name;
    if (segment.is_best_fit) own["packing"] = "best-fit";
    // A continued run is in native order, but it may keep a segment that is not.
    if (segment.is_megatron_order && manifest.at("order") != "megatron") own["order"] = "megatron";
    if (segment.storage.is_trimmed) own["trimmed"] = true;
    if (segment.storage.copies != 0) own["copies"] = segment.storage.copies;
    facts["segments"].push_back(std::move(own));
    facts["samples"] = samples += segment.samples();
    need(segment.seq_len == 0 ? "packing:none"
                              : (segment.is_best_fit ? "packing:best-fit" : "packing:concat"));
    if (has_pieces(segment)) need("pieces");
    if (segment.storage.is_trimmed) need("trimmed-segments");
  }
  manifest["splits"].push_back(std::move(facts));
}

}  // namespace

std::vector<SegmentSinks> declare_split(CatalogWriter& writer, const Inventory& inventory,
                                        const SplitPlan& plan, Json& manifest) {
  add_facts(plan, manifest);
  add_streams(writer, plan.request);
  const u64 streams = plan.request.streams();
  const std::string split = arrays::split_group(plan.request.name);

  std::vector<std::vector<u64>> before(1, std::vector<u64>(streams));
  std::vector<StreamCounts> totals;
  for (const Segment& segment : plan.segments) {
    totals.push_back(add_stream_tables(
        writer, arrays::segment_group(plan.request.name, totals.size()), segment, before.back()));
    before.push_back(before.back());
    for (u64 c = 0; c < streams; ++c) before.back()[c] += segment.streams[c].samples;
  }
  ArraySink& corpus_index =
      writer.declare(split + arrays::kCorpusIndex, total_of(before.back()), streams - 1);
  ArraySink& corpus_sample = writer.declare(split + arrays::kCorpusSample, total_of(before.back()),
                                            last_of(std::ranges::max(before.back())));

  const std::vector<u64> longest = longest_documents(inventory, plan.request.corpora);
  std::vector<SegmentSinks> sinks;
  for (u64 k = 0; k < plan.segments.size(); ++k) {
    const Segment& segment = plan.segments[k];
    const std::string group = arrays::segment_group(plan.request.name, k);
    const Bounds bounds(inventory, plan.request, longest, segment);
    sinks.push_back(
        {corpus_index,
         corpus_sample,
         total_of(before[k]),
         before[k],
         {writer.declare(group + arrays::kOrder, totals[k].positions, last_of(bounds.documents)),
          writer.declare(group + arrays::kRowPosition, totals[k].rows, last_of(bounds.positions)),
          writer.declare(group + arrays::kRowOffset, totals[k].rows,
                         segment.is_best_fit ? 0 : bounds.longest)},
         writer.declare(group + arrays::kShuffle, totals[k].shuffled, last_of(bounds.rows))});
    if (!has_pieces(segment)) continue;
    sinks.back().piece_starts =
        &writer.declare(group + arrays::kPieceStart, totals[k].pieces, bounds.longest);
    sinks.back().piece_lengths =
        &writer.declare(group + arrays::kPieceLength, totals[k].pieces,
                        segment.is_best_fit ? segment.seq_len + 1 : bounds.longest);
    if (segment.storage.is_trimmed && !segment.is_best_fit)
      sinks.back().piece_positions = &writer.declare(group + arrays::kPiecePosition,
                                                     totals[k].pieces, last_of(bounds.positions));
    if (segment.storage.has_start)
      sinks.back().start.emplace(
          declare_start(writer, group, inventory.documents, segment, std::ranges::max(longest)));
  }
  return sinks;
}

}  // namespace corpuscat
