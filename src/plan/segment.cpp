#include "plan/segment.hpp"

namespace corpuscat {

u64 Segment::samples() const {
  u64 total = 0;
  for (const Supply& supply : supplies) total += supply.samples;
  return total;
}

Segment streamed_segment(const Job& job, std::vector<double> weights, Blend blend,
                         const Streams& streams,
                         std::function<void(const Streams&, const SegmentSinks&)> order) {
  Segment segment{.seq_len = streams.seq_len, .weights = std::move(weights)};
  for (u64 c = 0; c < streams.size(); ++c) {
    const Stream& stream = streams.list[c];
    segment.supplies.push_back({blend.counts()[c], stream.documents, stream.tokens,
                                stream.positions(), stream.rows, stream.shuffled});
  }
  segment.write =
      [&job, streams, order = std::move(order),
       picks = std::make_shared<Blend>(std::move(blend))](const SegmentSinks& sinks) mutable {
        std::exchange(picks, nullptr)
            ->write(job, sinks.first_sample, sinks.corpus_index, sinks.corpus_sample, sinks.before);
        job.journal.lap("blend");
        order(streams, sinks);
      };
  return segment;
}

}  // namespace corpuscat
