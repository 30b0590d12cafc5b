#include "reference/corpus_run.hpp"

#include "index/best_fit.hpp"
#include "index/keys.hpp"
#include "index/stream.hpp"

namespace corpuscat {

CorpusRun::CorpusRun(Memory& memory, const CorpusPool& pool, EpochProgress progress,
                     const RunRules& rules)
    : pool_(pool),
      rest_(std::move(progress.unread)),
      rules_(rules),
      counts_{
          .documents = pool.members.size(), .tokens = pool.tokens, .next_epoch = progress.epochs},
      order_(&memory),
      row_positions_(&memory),
      shuffle_(&memory),
      piece_starts_(&memory),
      piece_lengths_(&memory),
      row_offsets_(&memory) {
  for (const Part& part : rest_) counts_.carried += rules.seq_len == 0 ? 1 : part.length;
}

std::vector<Part> CorpusRun::parts_of(u64 span) const {
  const u64 key = is_rest(span) ? absorb(absorb(rules_.key, 2), rules_.segment)
                                : epoch_key(rules_.key, epoch_of(span));
  std::vector<u64> picks(is_rest(span) ? rest_.size() : counts_.documents);
  if (!picks.empty())
    order_epoch(key, picks.size(), rules_.blocks, 0, picks.size(), 0, picks.data());
  std::vector<Part> parts;
  parts.reserve(picks.size());
  for (const u64 pick : picks) {
    parts.push_back(is_rest(span)
                        ? rest_[pick]
                        : Part{pool_.members[pick], 0, pool_.lengths[pool_.members[pick]]});
  }
  return parts;
}

void CorpusRun::add_span() {
  const u64 span = span_rows_.size() - 1;
  const std::vector<Part> all = parts_of(span);
  const u64 capacity = rules_.seq_len + 1;
  const u64 window = rules_.blocks.size != 0 ? rules_.blocks.size * rules_.blocks.per_window
                                             : most(u64{1} << 16, 16 * capacity);
  for (u64 first = 0; first < all.size(); first += window) {
    const auto parts = std::span(all).subspan(first, least(window, all.size() - first));
    const u64 key = absorb(absorb(absorb(rules_.key, 3), epoch_of(span)), first / window);
    const Bins bins = rules_.is_best_fit ? pack_best_fit(parts, capacity, key)
                                         : Bins{{parts.begin(), parts.end()}, {}};
    for (const u64 start : bins.starts) row_positions_.push_back(order_.size() + start);
    for (const Part& part : bins.parts) {
      order_.push_back(part.document);
      if (!rules_.is_best_fit && (!is_rest(span) || rules_.seq_len == 0)) continue;
      piece_starts_.push_back(part.start);
      piece_lengths_.push_back(part.length);
    }
  }
  span_rows_.push_back(row_positions_.size());
}

u64 CorpusRun::rows_in(u64 span) {
  while (span_rows_.size() < span + 2) add_span();
  return span_rows_[span + 1] - span_rows_[span];
}

u64 CorpusRun::rest_of_epoch() {
  if (rules_.is_best_fit) return rows_in(0);
  if (rules_.seq_len == 0) return is_rest(0) ? counts_.carried : counts_.documents;
  return (most(is_rest(0) ? counts_.carried : counts_.tokens, 1) - 1) / rules_.seq_len;
}

double CorpusRun::per_epoch() {
  if (rules_.is_best_fit) return static_cast<double>(rows_in(is_rest(0) ? 1 : 0));
  return samples_per_epoch(counts_.documents, counts_.tokens, rules_.seq_len);
}

Part CorpusRun::part(u64 position) const {
  if (position < piece_starts_.size())
    return {order_[position], piece_starts_[position], piece_lengths_[position]};
  return {order_[position], 0, pool_.lengths[order_[position]]};
}

void CorpusRun::cut_rows(u64 rows) {
  u64 position = 0;
  u64 before = 0;
  u64 length = 0;
  for (u64 row = 0; row < rows; ++row) {
    while (before + length <= row * rules_.seq_len) {
      before += length;
      length = part(position++).length;
    }
    row_positions_.push_back(position - 1);
    row_offsets_.push_back(static_cast<u32>(row * rules_.seq_len - before));
  }
}

void CorpusRun::shuffle_concatenated(u64 samples) {
  shuffle_.resize(samples);
  u64 rows = 0;
  while (rows < samples) {
    const Window window(rows, counts_, rules_.seq_len, rules_.blocks);
    Bijection(window_key(rules_.key, window.epoch, window.number), window.size)
        .map(0, least(window.size, samples - rows), rows, &shuffle_[rows]);
    rows += window.size;
  }
  if (rows == 0) return;
  for (u64 tokens = counts_.carried; tokens <= rows * rules_.seq_len; tokens += counts_.tokens)
    add_span();
  cut_rows(rows);
}

void CorpusRun::shuffle_bins(u64 samples) {
  shuffle_.resize(samples);
  const u64 size = samples_per_window(rules_.blocks);
  u64 span = 0;
  for (; span_rows_[span] < samples; ++span) {
    const u64 rows = rows_in(span);
    for (u64 at = 0, first = span_rows_[span]; at < rows && first < samples;
         at += size, first += size) {
      const u64 count = least(size, rows - at);
      Bijection(window_key(rules_.key, epoch_of(span), at / size), count)
          .map(0, least(count, samples - first), first, &shuffle_[first]);
    }
  }
  // Counting may have packed an epoch that no sample needs.
  const u64 rows = span_rows_[most(span, is_rest(0) ? 1 : 0)];
  const u64 positions = rows < row_positions_.size() ? row_positions_[rows] : order_.size();
  row_positions_.resize(rows);
  row_offsets_.resize(rows);
  order_.resize(positions);
  piece_starts_.resize(positions);
  piece_lengths_.resize(positions);
}

void CorpusRun::order(u64 samples) {
  if (is_rest(0)) rows_in(0);  // The rest is kept even if none of it is served.
  if (rules_.is_best_fit) {
    shuffle_bins(samples);
  } else if (rules_.seq_len != 0) {
    shuffle_concatenated(samples);
  }
  while (rules_.seq_len == 0 && order_.size() < samples) add_span();
  rest_ = Vector<Part>(rest_.get_allocator());
  counts_.samples = samples;
  counts_.positions = order_.size();
  counts_.rows = row_positions_.size();
  counts_.shuffled = shuffle_.size();
  counts_.pieces = piece_starts_.size();
}

void CorpusRun::write(const StreamOffsets& first, const SegmentSinks& sinks) const {
  sinks.packing.documents.put(first.position, order_.data(), order_.size());
  sinks.packing.row_positions.put(first.row, row_positions_.data(), row_positions_.size());
  sinks.packing.row_offsets.put(first.row, row_offsets_.data(), row_offsets_.size());
  sinks.shuffle.put(first.shuffled, shuffle_.data(), shuffle_.size());
  if (sinks.piece_starts == nullptr) return;
  sinks.piece_starts->put(first.piece, piece_starts_.data(), piece_starts_.size());
  sinks.piece_lengths->put(first.piece, piece_lengths_.data(), piece_lengths_.size());
}

}  // namespace corpuscat
