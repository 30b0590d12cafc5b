#include "plan/parent.hpp"

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "cluster/collectives.hpp"

namespace corpuscat {
namespace {

class Stored final : public Served {
 public:
  Stored(const FileTable& files, const SegmentTable& segment, u64 corpus, u64 number)
      : files_(files),
        segment_(segment),
        members_(files.corpus_first_file.range(corpus)),
        number_(number) {}

  Part part(u64 position) const override {
    const u64 document = segment_.order[segment_.first_position[number_] + position];
    if (const auto piece = segment_.piece(number_, position))
      return {document, static_cast<u32>(piece->begin), static_cast<u32>(piece->size())};
    const u64 among_all = files_.first_document[members_.begin] + document;
    const u64 file = files_.file_of(among_all, members_);
    return {document, 0,
            static_cast<u32>(
                files_.tokens_in_file(file, among_all - files_.first_document[file]).size())};
  }
  u64 row_position(u64 row) const override {
    return segment_.row_position[segment_.first_row[number_] + row];
  }
  u64 row_of(u64 sample) const override {
    return segment_.shuffle[segment_.first_shuffled[number_] + sample];
  }

 private:
  const FileTable& files_;
  const SegmentTable& segment_;
  Range members_;
  u64 number_;
};

/// Calls `task` on pieces of this rank's share of `range`.
void in_pieces(const Job& job, Range range, const std::function<void(Range)>& task) {
  constexpr u64 kPiece = u64{1} << 20;
  const Range mine = share(range.size(), job.comm.rank(), job.comm.size());
  fail_together(job.comm, [&] {
    parallel_for(ceil_div(mine.size(), kPiece), job.threads, [&](u64 i) {
      const u64 begin = range.begin + mine.begin + i * kPiece;
      task({begin, least(begin + kPiece, range.begin + mine.end)});
    });
  });
}

Supply supply_of(const SegmentTable& segment, u64 c) {
  Supply supply{segment.drawn[c],
                segment.documents[c],
                segment.tokens[c],
                segment.first_position.range(c).size(),
                segment.first_row.range(c).size(),
                segment.first_shuffled.range(c).size()};
  if (segment.first_piece.size() == 0) return supply;
  supply.pieces = segment.first_piece.range(c).size();
  supply.epochs = segment.next_epoch[c];
  supply.carried = segment.carried[c];
  return supply;
}

}  // namespace

Parent::Parent(const CatalogFile& catalog, u64 at_sample)
    : catalog_(catalog),
      files_(catalog),
      train_(split_table(catalog, "train")),
      at_sample_(at_sample) {
  if (at_sample > train_.corpus_index.size())
    throw DataError(catalog.path(), "",
                    cat("it has ", counted(train_.corpus_index.size(), "training sample"),
                        ", so no run is at sample ", with_commas(at_sample)));
  while (kept_ < train_.segments.size() && train_.segments[kept_].samples.begin < at_sample)
    ++kept_;
}

u64 Parent::tokens_before_cut() const {
  u64 tokens = 0;
  for (const SegmentTable& segment : train_.segments)
    tokens += segment.samples.clip({0, at_sample_}).size() * segment.seq_len;
  return tokens;
}

bool Parent::splits_by_range() const {
  return catalog_.manifest().at("order") == "megatron" ||
         catalog_.manifest().value("split_by", "") == "range";
}

std::vector<Segment> Parent::kept_segments(const Job& job, u64 corpora) const {
  std::vector<Segment> segments;
  for (u64 k = 0; k < kept_; ++k) {
    const SegmentTable& stored = train_.segments[k];
    Segment& segment = segments.emplace_back(
        Segment{stored.name, stored.seq_len, stored.is_best_fit, stored.mingles,
                std::vector<double>(corpora), std::vector<Supply>(corpora),
                [this, &job, k](const SegmentSinks& sinks) { copy(job, k, sinks); }});
    for (u64 c = 0; c < train_.corpus.size(); ++c) {
      segment.weights[c] = stored.weight.as_double(c);
      segment.supplies[c] = supply_of(stored, c);
    }
  }
  std::vector<u64> counts(train_.corpus.size());
  std::mutex mutex;
  in_pieces(job, {train_.segments[kept_ - 1].samples.begin, at_sample_}, [&](Range samples) {
    std::vector<u64> own(counts.size());
    for (u64 i = samples.begin; i < samples.end; ++i) ++own.at(train_.corpus_index[i]);
    const std::lock_guard lock(mutex);
    std::ranges::transform(counts, own, counts.begin(), std::plus());
  });
  job.comm.sum(counts);
  for (u64 c = 0; c < counts.size(); ++c) segments.back().supplies[c].samples = counts[c];
  return segments;
}

void Parent::copy(const Job& job, u64 number, const SegmentSinks& sinks) const {
  const auto part = [&](const Array& from, Range range, ArraySink& to) {
    in_pieces(job, range, [&](Range piece) {
      to.put_values(piece.begin, from.slice(piece).data(), from.width(), piece.size());
    });
  };
  const auto whole = [&](const Array& from, ArraySink& to) { part(from, {0, from.size()}, to); };
  const SegmentTable& segment = train_.segments[number];
  part(train_.corpus_index, segment.samples.clip({0, at_sample_}), sinks.corpus_index);
  part(train_.corpus_sample, segment.samples.clip({0, at_sample_}), sinks.corpus_sample);
  whole(segment.order, sinks.packing.documents);
  whole(segment.row_position, sinks.packing.row_positions);
  whole(segment.row_offset, sinks.packing.row_offsets);
  whole(segment.shuffle, sinks.shuffle);
  if (sinks.piece_starts != nullptr) whole(segment.piece_start, *sinks.piece_starts);
  if (sinks.piece_lengths != nullptr) whole(segment.piece_length, *sinks.piece_lengths);
  job.journal.lap("keep");
}

Ledger Parent::ledger(u64 number, const Segment& last, Memory& memory) const {
  if (number >= train_.corpus.size()) return Ledger(memory);
  Stored stored(files_, train_.segments[kept_ - 1], train_.corpus[number], number);
  const Supply& supply = last.supplies[number];
  stored.facts = {last.seq_len,  last.is_best_fit, last.mingles, supply.samples, supply.documents,
                  supply.tokens, supply.positions, supply.rows,  supply.epochs,  supply.carried};
  return ledger_after(stored, memory);
}

}  // namespace corpuscat
