#include "lineage/unread.hpp"

#include <unordered_map>

#include "base/text.hpp"

namespace corpuscat {
namespace {

/// A stream of a catalog. `corpus` is its corpus's number in the catalog, and `number` that in the
/// split.
class StoredStream final : public OrderedStream {
 public:
  StoredStream(const FileTable& files, const SegmentTable& segment, u64 corpus, u64 number)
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

}  // namespace

UnreadAtCut::UnreadAtCut(const Parent& parent, const Inventory& inventory, const Segment& last)
    : parent_(parent), inventory_(inventory), last_(last) {
  std::vector<Place> retired;
  for (u64 c = 0; c < last.streams.size(); ++c) {
    for (u64 s = inventory.corpora[c].shards.begin; s < inventory.corpora[c].shards.end; ++s) {
      origins_.emplace_back();
      if (inventory.shards[s].first_segment >= parent.kept()) continue;
      origins_.back() = {c, s};
      if (inventory.shards[s].is_retired()) retired.push_back({c, s});
    }
  }
  // A retired row leads to its file wherever that is now, so the two have one path. Before there
  // were content samples it did not, and the path below the root was enough.
  const auto keys_of = [&](const Shard& shard) {
    const std::string content =
        cat(shard.facts().fingerprint, ' ',
            parent.rebuilds_unsampled() ? 0 : shard.facts().sample.whole, ' ');
    std::vector<std::string> keys = {content + shard.full_path()};
    if (parent.rebuilds_unsampled()) keys.push_back(content + shard.path());
    return keys;
  };
  std::ranges::stable_sort(retired, {},
                           [&](Place place) { return inventory.shards[place.row].first_segment; });
  std::unordered_map<std::string, Place> latest;
  for (const Place place : retired) {
    for (const std::string& key : keys_of(inventory.shards[place.row])) latest[key] = place;
  }
  for (u64 s = 0; s < origins_.size() && !latest.empty(); ++s) {
    if (origins_[s]) continue;
    for (const std::string& key : keys_of(inventory.shards[s])) {
      if (const auto found = latest.find(key); found != latest.end() && !origins_[s])
        origins_[s] = found->second;
    }
  }
}

u64 UnreadAtCut::documents_at_cut(u64 row) const {
  const auto after = std::ranges::upper_bound(inventory_.growth, row, {}, &Growth::shard);
  const bool has_grown = after != inventory_.growth.begin() && after[-1].shard == row &&
                         after[-1].segment == parent_.kept();
  return has_grown ? after[-1].documents : inventory_.shards[row].facts().documents;
}

EpochProgress UnreadAtCut::parent_progress(u64 number, Memory& memory) const {
  const SplitTable& train = parent_.train();
  if (number >= train.corpus.size()) return EpochProgress(memory);
  const StoredStream stream(parent_.files(), train.segments[parent_.kept() - 1],
                            train.corpus[number], number);
  return progress_after(stream, last_, last_.streams[number], memory);
}

EpochProgress UnreadAtCut::progress(u64 number, const CorpusPool& pool, Memory& memory) const {
  const Corpus& corpus = inventory_.corpora[number];
  const FileTable& files = parent_.files();
  u64 held = number;
  EpochProgress old = parent_progress(number, memory);
  EpochProgress result(memory);
  result.epochs = old.epochs;
  for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
    const Shard& shard = inventory_.shards[s];
    const u64 first = shard.first_document - corpus.documents.begin;
    auto member = std::ranges::lower_bound(pool.members, first);
    const auto end = std::ranges::lower_bound(pool.members, first + shard.facts().documents);
    if (member == end) continue;
    const std::optional<Place>& origin = origins_[s];
    if (origin && origin->corpus != held) old = parent_progress(held = origin->corpus, memory);
    if (origin && old.epochs != 0) {
      result.epochs = most(result.epochs, 1);
      const u64 first_row = files.corpus_first_file[parent_.train().corpus[held]];
      const u64 old_first =
          files.first_document[first_row + origin->row - inventory_.corpora[held].shards.begin] -
          files.first_document[first_row];
      const auto known_end = std::lower_bound(member, end, first + documents_at_cut(origin->row));
      for (auto part = std::ranges::lower_bound(old.unread, old_first, {}, &Part::document);
           part != old.unread.end() && member != known_end; ++part) {
        const u64 document = part->document - old_first + first;
        while (member != known_end && *member < document) ++member;
        if (member != known_end && *member == document)
          result.unread.push_back({document, part->start, part->length});
      }
      member = known_end;
    }
    for (; member != end; ++member) {
      if (last_.seq_len == 0 || pool.lengths[*member] != 0)
        result.unread.push_back({*member, 0, pool.lengths[*member]});
    }
  }
  if (result.epochs == 0) result.unread.clear();
  return result;
}

}  // namespace corpuscat
