#include "index/segment_source.hpp"

namespace corpuscat {

std::vector<Range> documents_of(std::span<const CorpusSource> corpora) {
  std::vector<Range> documents;
  for (const CorpusSource& corpus : corpora) documents.push_back(corpus.documents);
  return documents;
}

SegmentSource::SegmentSource(const Job& job, const Device& device,
                             std::span<const CorpusSource> corpora, std::span<const u64> epochs,
                             PartList& rest, std::function<PartList&()> members, Waves& waves,
                             const SegmentRules& rules)
    : job_(job),
      device_(device),
      corpora_(corpora),
      rules_(rules),
      rest_(rest),
      members_(std::move(members)),
      waves_(waves) {
  for (u64 c = 0; c < corpora.size(); ++c) {
    const u64 places = rest.places(c).size();
    counts_.push_back({.documents = corpora[c].epoch.documents,
                       .tokens = corpora[c].epoch.tokens,
                       .next_epoch = epochs[c],
                       .carried = rules.seq_len == 0 ? places : rest.tokens(c),
                       .rest_positions = places,
                       .epoch_positions = corpora[c].epoch.documents});
  }
}

void SegmentSource::order(Span span, std::span<const Slice> slices, u64 unit,
                          const std::function<void(const Wave&)>& visit) {
  if (std::ranges::all_of(slices, [](const Slice& slice) { return slice.places.empty(); })) return;
  PartList& list = span == Span::kRest ? rest_ : members_();
  Staging<Stream> staged(device_);
  Streams streams;
  StreamTable table;
  const auto prepare = [&](std::span<const Slice> tasks) {
    streams = {.blocks = rules_.blocks};
    for (const Slice& task : tasks) {
      const Range places = list.places(task.stream);
      Stream stream{{.documents = places.size(),
                     .positions = task.places.size(),
                     .next_epoch = counts_[task.stream].next_epoch},
                    corpora_[task.stream].key,
                    places.begin};
      stream.first_place = task.places.begin;
      stream.rest_segment = span == Span::kRest ? rules_.segment : 0;
      streams.add(stream);
    }
    table = streams.table(staged.in(streams.list));
  };
  const auto fill = [&](Range range, u64* out) {
    device_.kernels().order(table, range, nullptr, out);
  };
  waves_.run(slices, unit, list, {prepare, fill}, visit);
}

}  // namespace corpuscat
