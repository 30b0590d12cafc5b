#include "lineage/parent.hpp"

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "lineage/stored_recipe.hpp"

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

/// A shard that was appended to moves the numbers of all later documents of its corpus.
class Renumbering {
 public:
  Renumbering(const FileTable& files, const SplitTable& split, const Inventory& inventory,
              Range corpora)
      : steps_(split.corpus.size()) {
    for (u64 c = 0; c < steps_.size(); ++c) {
      const Range rows = files.corpus_first_file.range(split.corpus[c]);
      const Corpus& corpus = inventory.corpora[corpora.begin + c];
      for (u64 i = 0; i < rows.size(); ++i) {
        const u64 old = files.first_document[rows.begin + i] - files.first_document[rows.begin];
        const u64 now = inventory.shards_of(corpus)[i].first_document - corpus.documents.begin;
        if (now - old != (*this)(c, old) - old) steps_[c].push_back({old, now - old});
      }
    }
  }

  bool moves_any() const {
    return std::ranges::any_of(steps_, [](const auto& steps) { return !steps.empty(); });
  }
  u64 operator()(u64 corpus, u64 document) const {
    const auto after = std::ranges::upper_bound(steps_[corpus], document, {}, &Step::from);
    return document + (after == steps_[corpus].begin() ? 0 : after[-1].shift);
  }

 private:
  struct Step {
    u64 from;
    u64 shift;
  };

  std::vector<std::vector<Step>> steps_;
};

/// Collective. Copies a segment whole, but of the blend only `samples`.
void copy_segment(const Job& job, const SplitTable& split, const SegmentTable& segment,
                  Range samples, const Renumbering& renumbering, const SegmentSinks& sinks) {
  const auto part = [&](const Array& from, Range range, ArraySink& to) {
    in_pieces(job, range, [&](Range piece) {
      to.put_values(piece.begin, from.slice(piece).data(), from.width(), piece.size());
    });
  };
  const auto whole = [&](const Array& from, ArraySink& to) { part(from, {0, from.size()}, to); };
  part(split.corpus_index, samples, sinks.corpus_index);
  part(split.corpus_sample, samples, sinks.corpus_sample);
  if (renumbering.moves_any()) {
    in_pieces(job, {0, segment.order.size()}, [&](Range piece) {
      std::vector<u64> documents;
      u64 corpus = segment.first_position.lower_bound(piece.begin + 1) - 1;
      for (u64 position = piece.begin; position < piece.end; ++position) {
        while (position >= segment.first_position[corpus + 1]) ++corpus;
        documents.push_back(renumbering(corpus, segment.order[position]));
      }
      sinks.packing.documents.put(piece.begin, documents.data(), documents.size());
    });
  } else {
    whole(segment.order, sinks.packing.documents);
  }
  whole(segment.row_position, sinks.packing.row_positions);
  whole(segment.row_offset, sinks.packing.row_offsets);
  whole(segment.shuffle, sinks.shuffle);
  if (sinks.piece_starts != nullptr) whole(segment.piece_start, *sinks.piece_starts);
  if (sinks.piece_lengths != nullptr) whole(segment.piece_length, *sinks.piece_lengths);
  job.journal.lap("keep");
}

/// Collective. How many of `samples` each corpus of a split supplies.
std::vector<u64> count_by_corpus(const Job& job, const SplitTable& split, Range samples) {
  std::vector<u64> counts(split.corpus.size());
  std::mutex mutex;
  in_pieces(job, samples, [&](Range piece) {
    std::vector<u64> own(counts.size());
    for (u64 i = piece.begin; i < piece.end; ++i) ++own.at(split.corpus_index[i]);
    const std::lock_guard lock(mutex);
    std::ranges::transform(counts, own, counts.begin(), std::plus());
  });
  job.comm.sum(counts);
  return counts;
}

}  // namespace

Parent::Parent(const CatalogFile& catalog, u64 at_sample,
               const std::vector<std::string>& moved_roots, bool is_rebuilt)
    : catalog_(catalog),
      files_(catalog, moved_roots),
      recipe_(stored_recipe(catalog, moved_roots)),
      splits_(split_tables(catalog)),
      at_sample_(at_sample),
      is_rebuilt_(is_rebuilt) {
  if (splits_.empty() || train().name != "train")
    throw DataError(catalog.path(), "", "it has no train split");
  if (at_sample > train().corpus_index.size())
    throw DataError(catalog.path(), "",
                    cat("it has ", counted(train().corpus_index.size(), "training sample"),
                        ", so no run is at sample ", with_commas(at_sample)));
  while (kept_ < train().segments.size() && train().segments[kept_].samples.begin < at_sample)
    ++kept_;
}

const SplitTable* Parent::split(const std::string& name) const {
  const auto found = std::ranges::find(splits_, name, &SplitTable::name);
  return found == splits_.end() ? nullptr : &*found;
}

u64 Parent::tokens_in(Range samples) const {
  u64 tokens = 0;
  for (const SegmentTable& segment : train().segments)
    tokens += segment.samples.clip(samples).size() * segment.seq_len;
  return tokens;
}

bool Parent::splits_by_range() const {
  return catalog_.manifest().at("order") == "megatron" ||
         catalog_.manifest().value("split_by", "") == "range";
}

u64 Parent::split_key(u64 file) const {
  if (files_.split_key.size() != 0) return files_.split_key[file];
  return default_split_key(files_.fingerprint[file], files_.documents_in(file), splits_by_range());
}

// The corpora of train come first in a catalog.
bool Parent::is_in_train(u64 file) const {
  return file < files_.corpus_first_file[train().corpus.size()];
}

std::vector<Segment> Parent::kept_segments(const Job& job, const Inventory& inventory,
                                           const SplitRequest& request) const {
  const SplitTable& table = *split(request.name);
  const bool is_cut = &table == &train();
  const Range kept_samples{0, is_cut ? at_sample_ : table.corpus_index.size()};
  const auto renumbering = std::make_shared<Renumbering>(files_, table, inventory, request.corpora);
  std::vector<Segment> segments;
  for (u64 k = 0; k < (is_cut ? kept_ : table.segments.size()); ++k) {
    const SegmentTable& stored = table.segments[k];
    const Range samples = stored.samples.clip(kept_samples);
    Segment& segment = segments.emplace_back(Segment{
        stored.name, stored.seq_len, stored.is_best_fit, stored.mingles,
        std::vector<double>(request.corpora.size()), std::vector<Supply>(request.corpora.size()),
        [&job, &table, &stored, samples, renumbering](const SegmentSinks& sinks) {
          copy_segment(job, table, stored, samples, *renumbering, sinks);
        }});
    for (u64 c = 0; c < table.corpus.size(); ++c) {
      segment.weights[c] = stored.weight.as_double(c);
      segment.supplies[c] = supply_of(stored, c);
    }
    if (samples.end == stored.samples.end) continue;
    const std::vector<u64> counts = count_by_corpus(job, table, samples);
    for (u64 c = 0; c < counts.size(); ++c) segment.supplies[c].samples = counts[c];
  }
  return segments;
}

Ledger Parent::ledger(u64 number, const Segment& last, Memory& memory) const {
  if (number >= train().corpus.size()) return Ledger(memory);
  Stored stored(files_, train().segments[kept_ - 1], train().corpus[number], number);
  const Supply& supply = last.supplies[number];
  stored.facts = {last.seq_len,  last.is_best_fit, last.mingles, supply.samples, supply.documents,
                  supply.tokens, supply.positions, supply.rows,  supply.epochs,  supply.carried};
  return ledger_after(stored, memory);
}

}  // namespace corpuscat
