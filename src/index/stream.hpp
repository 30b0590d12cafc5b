#pragma once

#include "base/stream_counts.hpp"
#include "index/keys.hpp"

namespace corpuscat {

/// Native order shuffles a stream's samples in windows of this many.
inline constexpr u64 kShuffleWindow = u64{1} << 20;

/// With a shuffle block the window is small, or it would scatter the reads again.
CORPUSCAT_HOST_DEVICE constexpr u64 samples_per_window(ShuffleBlocks blocks) {
  return blocks.size == 0 ? kShuffleWindow : 256;
}

/// A stream of whole epochs, with what the kernels need to order it. The streams of a segment lie
/// end to end in each array, and the `first_` members say where this one starts.
struct Stream : StreamCounts {
  u64 key = 0;
  u64 pool_start = 0;  ///< Its documents begin at this place of the pool.
  u64 epochs = 0;      ///< This is zero if the blend never picks the corpus.
  u64 skipped = 0;     ///< An order that was made beforehand names documents from this one on.

  u64 first_position = 0;
  u64 first_token = 0;
  u64 first_row = 0;
  u64 first_shuffled = 0;
};

/// A segment's streams as the kernels see them. `streams[count]` is a sentinel with the totals.
struct StreamTable {
  const Stream* streams = nullptr;
  u64 count = 0;
  u64 seq_len = 0;
  u64 extra = 1;  ///< This is 1 if a sample also holds the token that follows it.
  ShuffleBlocks blocks{};

  /// The stream that holds place `at` of the array whose starts are `first`.
  CORPUSCAT_HOST_DEVICE const Stream* find(u64 Stream::*first, u64 at) const {
    u64 low = 0;
    for (u64 high = count + 1; high - low > 1;) {
      const u64 middle = (low + high) / 2;
      (streams[middle].*first <= at ? low : high) = middle;
    }
    return streams + low;
  }
};

/// The samples that are shuffled together with sample `sample` of a native stream.
struct Window {
  u64 epoch = 0;
  u64 number = 0;
  u64 first = 0;
  u64 size = 0;

  /// The stream starts with `head` tokens that are left of an epoch, if any. They are epoch 0 here.
  CORPUSCAT_HOST_DEVICE Window(u64 sample, u64 tokens, u64 seq_len, ShuffleBlocks blocks,
                               u64 head = 0) {
    u64 begin = 0;
    u64 end = head;
    if (sample * seq_len >= head) {
      epoch = (sample * seq_len - head) / tokens;
      begin = head + epoch * tokens;
      end = begin + tokens;
      epoch += head == 0 ? 0 : 1;
    }
    const u64 epoch_first = ceil_div(begin, seq_len);
    // One sample reaches into the next epoch. It stays last, or documents would return early.
    const u64 straddler = (end - 1) / seq_len;
    number = (sample - epoch_first) / samples_per_window(blocks);
    first = sample == straddler ? sample : epoch_first + number * samples_per_window(blocks);
    size = sample == straddler ? 1 : least(samples_per_window(blocks), straddler - first);
  }
};

}  // namespace corpuscat
