#include "reference/epoch_progress.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "reference/corpus_run.hpp"
#include "support/scenario.hpp"

namespace corpuscat::testing {
namespace {

/// Each range is a document, its first token and its length.
using SpelledRanges = std::vector<std::array<u64, 3>>;
/// The epochs that have begun, and what is unread of the last.
using Unread = std::pair<u64, SpelledRanges>;

/// A stream whose arrays a test spells out.
struct SpelledStream final : OrderedStream {
  Part part(u64 position) const override { return parts.at(position); }
  u64 row_position(u64 row) const override { return row_positions.at(row); }
  u64 row_of(u64 sample) const override { return shuffle.at(sample); }

  Unread after(u64 samples) {
    Memory memory(UINT64_MAX, "");
    counts.samples = samples;
    counts.positions = parts.size();
    const EpochProgress progress = progress_after(*this, layout, counts, memory);
    Unread unread{progress.epochs, {}};
    for (const Part& one : progress.unread)
      unread.second.push_back({one.document, one.start, one.length});
    return unread;
  }

  SampleLayout layout;
  StreamCounts counts;
  std::vector<Part> parts;
  std::vector<u64> row_positions;
  std::vector<u64> shuffle;
};

/// Two epochs of three documents with 5, 3 and 6 tokens. A letter stands for a document's token:
///
///     row       0    1    2    3     4    5
///     tokens    cccc ccaa aaab bb|bb baaa aacc cccc
SpelledStream two_epochs() {
  SpelledStream stream;
  stream.layout = {.seq_len = 4};
  stream.counts = {.documents = 3, .tokens = 14, .rows = 6};
  stream.parts = {{2, 0, 6}, {0, 0, 5}, {1, 0, 3}, {1, 0, 3}, {0, 0, 5}, {2, 0, 6}};
  stream.shuffle = {2, 0, 1, 3, 5, 4};
  return stream;
}

TEST(EpochProgress, HasNoEpochBeforeTheFirstSample) {
  EXPECT_EQ(two_epochs().after(0), Unread(0, {}));
}

TEST(EpochProgress, KeepsTheRowsThatTheShuffleHasNotReached) {
  EXPECT_EQ(two_epochs().after(1), Unread(1, {{0, 0, 2}, {1, 1, 2}, {2, 0, 6}}));
  EXPECT_EQ(two_epochs().after(2), Unread(1, {{0, 0, 2}, {1, 1, 2}, {2, 4, 2}}));
  EXPECT_EQ(two_epochs().after(3), Unread(1, {{1, 1, 2}}));
}

TEST(EpochProgress, BeginsAnEpochWithTheSampleThatReachesIntoIt) {
  EXPECT_EQ(two_epochs().after(4), Unread(2, {{0, 0, 5}, {1, 2, 1}, {2, 0, 6}}));
  EXPECT_EQ(two_epochs().after(5), Unread(2, {{0, 0, 3}, {1, 2, 1}, {2, 2, 4}}));
}

TEST(EpochProgress, KeepsTheTokensThatMegatronOrderHasReadLeastOften) {
  // Rows 0 and 5 hold c0 to c3, and a3, a4, c0 and c1. All other tokens were never read.
  SpelledStream stream = two_epochs();
  stream.layout.is_megatron_order = true;
  stream.shuffle = {5, 0, 1, 2, 4, 3};
  EXPECT_EQ(stream.after(2), Unread(1, {{0, 0, 3}, {1, 0, 3}, {2, 4, 2}}));
  // After all six rows, only the last four tokens of c have been read less than twice.
  EXPECT_EQ(stream.after(6), Unread(2, {{2, 2, 4}}));
}

TEST(EpochProgress, GoesOnFromACarriedRest) {
  // Five tokens are left of the third epoch, in two pieces that touch.
  SpelledStream stream;
  stream.layout = {.seq_len = 4};
  stream.counts = {.documents = 2, .tokens = 9, .rows = 2, .next_epoch = 3, .carried = 5};
  stream.parts = {{1, 4, 3}, {1, 2, 2}, {0, 0, 2}, {1, 0, 7}};
  stream.shuffle = {0, 1};
  EXPECT_EQ(stream.after(0), Unread(3, {{1, 2, 5}}));
  EXPECT_EQ(stream.after(1), Unread(3, {{1, 3, 1}}));
  EXPECT_EQ(stream.after(2), Unread(4, {{1, 1, 6}}));
}

TEST(EpochProgress, KeepsWholeBinsOfBestFit) {
  SpelledStream stream;
  stream.layout = {.seq_len = 4, .is_best_fit = true};
  stream.counts = {.documents = 3, .tokens = 13, .rows = 3};
  stream.parts = {{1, 0, 3}, {0, 5, 2}, {0, 0, 5}, {2, 0, 3}};
  stream.row_positions = {0, 2, 3};
  stream.shuffle = {2, 1, 0};
  EXPECT_EQ(stream.after(1), Unread(1, {{0, 0, 7}, {1, 0, 3}}));
  EXPECT_EQ(stream.after(2), Unread(1, {{0, 5, 2}, {1, 0, 3}}));
  EXPECT_EQ(stream.after(3), Unread(1, {}));
}

TEST(EpochProgress, CountsEmptyDocumentsWhereEachIsASample) {
  SpelledStream stream;
  stream.counts = {.documents = 3, .tokens = 9};
  stream.parts = {{2, 0, 4}, {1, 0, 0}, {0, 0, 5}, {0, 0, 5}, {2, 0, 4}, {1, 0, 0}};
  EXPECT_EQ(stream.after(1), Unread(1, {{0, 0, 5}, {1, 0, 0}}));
  EXPECT_EQ(stream.after(3), Unread(1, {}));
  EXPECT_EQ(stream.after(4), Unread(2, {{1, 0, 0}, {2, 0, 4}}));
}

/// How often each token of each document was read.
using ReadCounts = std::vector<std::vector<u64>>;

/// Reads a run's samples from its written arrays, token by token, as docs/format.md describes it.
/// The extra token of a concatenated sample does not count.
void read_written(const CorpusRun& run, const SampleLayout& layout, ReadCounts& reads) {
  VectorSink unused, order, positions, offsets, shuffle, starts, lengths;
  run.write({}, {unused, unused, 0, {}, {order, positions, offsets}, shuffle, &starts, &lengths});
  for (const u64 row : shuffle.values) {
    const bool has_next = layout.is_best_fit && row + 1 < positions.values.size();
    const u64 end = has_next ? positions.values[row + 1] : order.values.size();
    u64 skip = offsets.values.at(row);
    u64 room = layout.seq_len + (layout.is_best_fit ? 1 : 0);
    for (u64 p = positions.values.at(row); p < end && room != 0; ++p, skip = 0) {
      std::vector<u64>& document = reads.at(order.values[p]);
      const bool is_piece = p < starts.values.size();
      const u64 first = is_piece ? starts.values[p] : 0;
      const u64 length = is_piece ? lengths.values[p] : document.size();
      for (u64 t = skip; t < length && room != 0; ++t, --room) ++document.at(first + t);
    }
  }
}

TEST(EpochProgress, LetsNoTokenReturnBeforeAllWereRead) {
  Memory memory(UINT64_MAX, "");
  for (u64 seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<u32> lengths(1 + random() % 30);
    for (u32& length : lengths) length = random() % 25;
    lengths[0] += 1;
    CorpusPool pool{lengths, Vector<u64>(&memory)};
    ReadCounts reads(lengths.size());  // A document that is no member has no token to read.
    for (u64 d = 0; d < lengths.size(); ++d) {
      if (d != 0 && random() % 4 == 0) continue;
      pool.members.push_back(d);
      pool.tokens += lengths[d];
      reads[d].resize(lengths[d]);
    }

    EpochProgress progress(memory);
    for (u64 segment = 0; segment < 6; ++segment) {
      SCOPED_TRACE(::testing::Message() << "seed " << seed << ", segment " << segment);
      const SampleLayout layout{1 + random() % 12, random() % 3 == 0};
      CorpusRun run(memory, pool, std::move(progress), {layout, seed, segment, {seed % 3}});
      run.order(random() % 4 == 0 ? run.rest_of_epoch() : random() % 40);
      read_written(run, layout, reads);
      progress = run.progress(memory);

      ReadCounts expected;
      for (const auto& document : reads) expected.emplace_back(document.size(), progress.epochs);
      for (const Part& part : progress.unread) {
        for (u64 t = part.start; t < part.end(); ++t) --expected.at(part.document).at(t);
      }
      ASSERT_EQ(reads, expected);
    }
  }
}

}  // namespace
}  // namespace corpuscat::testing
