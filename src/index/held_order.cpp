#include "index/held_order.hpp"

#include "cluster/collectives.hpp"

namespace corpuscat {

void OrderChunk::clear() {
  for (auto* values :
       {&documents, &row_positions, &row_offsets, &piece_positions, &piece_starts, &piece_lengths})
    values->clear();
}

HeldOrder::Column HeldOrder::keep(const std::vector<u64>& values) {
  constexpr u64 kLargestBlock = u64{32} << 20;
  if (values.empty()) return {};
  const u64 width = width_for(std::accumulate(values.begin(), values.end(), u64{0}, std::bit_or()));
  const u64 size = values.size() * width;
  std::byte* bytes = nullptr;
  {
    const std::lock_guard lock(mutex_);
    const u64 aligned = ceil_div(size, sizeof(u64)) * sizeof(u64);
    if (aligned > room_.size()) {
      const u64 block = most(aligned, least(most(allocated_, 1024), kLargestBlock));
      // An order is written and read once, front to back, so it spills before other arrays must.
      blocks_.push_back(job_.memory.allocate(block, job_.memory.cap() / 8));
      room_ = {static_cast<std::byte*>(blocks_.back().get()), block};
      allocated_ += block;
    }
    bytes = std::exchange(room_, room_.subspan(aligned)).data();
  }
  with_width(width, [&]<class T>(T) { std::ranges::copy(values, reinterpret_cast<T*>(bytes)); });
  job_.memory.page_out({bytes, size});
  return {{bytes, size}, width};
}

/// Sets `values` to those of the column, plus `added`.
void HeldOrder::widen(const Column& column, u64 added, std::vector<u64>& values) const {
  values.resize(column.size());
  with_width(column.width, [&]<class T>(T) {
    std::transform(reinterpret_cast<const T*>(column.bytes.data()),
                   reinterpret_cast<const T*>(column.bytes.data()) + values.size(), values.begin(),
                   [added](u64 value) { return value + added; });
  });
  job_.memory.page_out(column.bytes);
}

void HeldOrder::set(u64 task, const OrderChunk& chunk) {
  if (chunk.documents.empty()) return;
  const Chunk kept{keep(chunk.documents),    keep(chunk.row_positions),
                   keep(chunk.row_offsets),  keep(chunk.piece_positions),
                   keep(chunk.piece_starts), keep(chunk.piece_lengths)};
  const std::lock_guard lock(mutex_);
  chunks_.emplace(task, kept);
}

std::vector<u64> HeldOrder::own_tasks() const {
  std::vector<u64> tasks;
  tasks.reserve(chunks_.size());
  for (const auto& entry : chunks_) tasks.push_back(entry.first);
  return tasks;
}

void HeldOrder::get(u64 task, OrderChunk& chunk) const {
  const Chunk& kept = chunks_.at(task);
  widen(kept.documents, 0, chunk.documents);
  widen(kept.row_positions, 0, chunk.row_positions);
  widen(kept.row_offsets, 0, chunk.row_offsets);
  widen(kept.piece_positions, 0, chunk.piece_positions);
  widen(kept.piece_starts, 0, chunk.piece_starts);
  widen(kept.piece_lengths, 0, chunk.piece_lengths);
}

std::vector<ChunkCounts> HeldOrder::counts_by_task() const {
  std::vector<u64> sums(3 * tasks());
  for (const auto& [task, chunk] : chunks_) {
    sums[3 * task] = chunk.documents.size();
    sums[3 * task + 1] = chunk.row_positions.size();
    sums[3 * task + 2] = chunk.piece_starts.size();
  }
  job_.comm.sum(sums);
  std::vector<ChunkCounts> counts(tasks());
  for (u64 t = 0; t < counts.size(); ++t)
    counts[t] = {sums[3 * t], sums[3 * t + 1], sums[3 * t + 2]};
  return counts;
}

void HeldOrder::count(std::span<StreamCounts> streams) {
  const std::vector<ChunkCounts> counts = counts_by_task();
  std::vector<ChunkCounts> totals(streams.size());
  for (u64 task = 0; task < tasks(); ++task) {
    ChunkCounts& total = totals[streams_[task]];
    if (const auto own = chunks_.find(task); own != chunks_.end()) {
      own->second.first = total;
      own->second.in_stream = total.positions;
    }
    total.add(counts[task]);
  }
  std::vector<ChunkCounts> starts(1);
  for (u64 c = 0; c < streams.size(); ++c) {
    streams[c].positions = totals[c].positions;
    streams[c].rows = totals[c].rows;
    streams[c].pieces = totals[c].pieces;
    starts.push_back(starts.back());
    starts.back().add(totals[c]);
  }
  for (auto& [task, chunk] : chunks_) chunk.first.add(starts[streams_[task]]);
}

void HeldOrder::write(const SegmentSinks& sinks) const {
  const std::vector<u64> own = own_tasks();
  parallel_for(own.size(), job_.threads, [&](u64 i) {
    const Chunk& chunk = chunks_.at(own[i]);
    const auto put = [&](const Column& column, ArraySink& sink, u64 first) {
      sink.put_values(first, column.bytes.data(), column.width, column.size());
      job_.memory.page_out(column.bytes);
    };
    const auto put_positions = [&](const Column& column, ArraySink& sink, u64 first) {
      std::vector<u64> positions;
      widen(column, chunk.in_stream, positions);
      sink.put(first, positions.data(), positions.size());
    };
    put(chunk.documents, sinks.packing.documents, chunk.first.positions);
    put_positions(chunk.row_positions, sinks.packing.row_positions, chunk.first.rows);
    const std::vector<std::byte> zeros(chunk.row_positions.size() - chunk.row_offsets.size());
    put(zeros.empty() ? chunk.row_offsets : Column{zeros}, sinks.packing.row_offsets,
        chunk.first.rows);
    if (chunk.piece_starts.size() == 0) return;
    put(chunk.piece_starts, *sinks.piece_starts, chunk.first.pieces);
    put(chunk.piece_lengths, *sinks.piece_lengths, chunk.first.pieces);
    if (chunk.piece_positions.size() != 0)
      put_positions(chunk.piece_positions, *sinks.piece_positions, chunk.first.pieces);
  });
}

}  // namespace corpuscat
