#include "lineage/unread.hpp"

#include <unordered_map>

#include "base/text.hpp"

namespace corpuscat {

UnreadAtCut::UnreadAtCut(const Parent& parent, const Inventory& inventory, const Segment& last)
    : parent_(parent), inventory_(inventory), last_(last) {
  std::vector<Place> retired;
  for (u64 c = 0; c < last.supplies.size(); ++c) {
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

Ledger UnreadAtCut::ledger(u64 number, const CorpusPool& pool, Memory& memory) const {
  const Corpus& corpus = inventory_.corpora[number];
  const FileTable& files = parent_.files();
  u64 held = number;
  Ledger old = parent_.ledger(number, last_, memory);
  Ledger result(memory);
  result.epochs = old.epochs;
  for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
    const Shard& shard = inventory_.shards[s];
    const u64 first = shard.first_document - corpus.documents.begin;
    auto member = std::ranges::lower_bound(pool.members, first);
    const auto end = std::ranges::lower_bound(pool.members, first + shard.facts().documents);
    if (member == end) continue;
    const std::optional<Place>& origin = origins_[s];
    if (origin && origin->corpus != held)
      old = parent_.ledger(held = origin->corpus, last_, memory);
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
