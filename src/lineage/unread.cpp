#include "lineage/unread.hpp"

#include <unordered_map>

#include "base/text.hpp"

namespace corpuscat {
namespace {

/// The corpus and the row that a shard had at the cut.
struct Place {
  u64 corpus;
  u64 row;
};

/// Each shard of the first `corpora` corpora has an element, which is empty if the shard is new.
std::vector<std::optional<Place>> places_at_cut(const Parent& parent, const Inventory& inventory,
                                                u64 corpora) {
  std::vector<std::optional<Place>> origins;
  std::vector<Place> retired;
  for (u64 c = 0; c < corpora; ++c) {
    for (u64 s = inventory.corpora[c].shards.begin; s < inventory.corpora[c].shards.end; ++s) {
      origins.emplace_back();
      if (inventory.shards[s].first_segment >= parent.kept()) continue;
      origins.back() = {c, s};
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
  for (u64 s = 0; s < origins.size() && !latest.empty(); ++s) {
    if (origins[s]) continue;
    for (const std::string& key : keys_of(inventory.shards[s])) {
      if (const auto found = latest.find(key); found != latest.end() && !origins[s])
        origins[s] = found->second;
    }
  }
  return origins;
}

u64 documents_at_cut(const Parent& parent, const Inventory& inventory, u64 row) {
  const auto after = std::ranges::upper_bound(inventory.growth, row, {}, &Growth::shard);
  const bool has_grown = after != inventory.growth.begin() && after[-1].shard == row &&
                         after[-1].segment == parent.kept();
  return has_grown ? after[-1].documents : inventory.shards[row].facts().documents;
}

/// The documents of a shard that has moved, by their numbers in its old row.
struct Move {
  Range from;
  u64 to;  ///< The first has this number now.
};

/// Collective. What `unread` has of the moved documents, by their new numbers.
TokenSet follow(const Job& job, const Inventory& inventory, const TokenSet& unread,
                const std::vector<Move>& moves) {
  constexpr u64 kRound = u64{1} << 20;
  TokenSet moved(job, inventory.lengths);
  auto move = moves.begin();
  u64 done = 0;  // So many of this rank's documents of `move` are sent.
  while (sum(job.comm, move != moves.end() ? 1 : 0) != 0) {
    TokenRanges found;
    for (u64 room = kRound; room != 0 && move != moves.end();) {
      const Range mine = unread.whole.mine().clip(move->from);
      const Range some{mine.begin + done, least(mine.end, mine.begin + done + room)};
      const u64 shift = move->to - move->from.begin;
      unread.whole.each(some, [&](u64 document) { found.whole.push_back(document + shift); });
      for (const Part& part : unread.parts_in(some))
        found.parts.push_back({part.document + shift, part.start, part.length});
      room -= some.size();
      done += some.size();
      if (done == mine.size()) ++move, done = 0;
    }
    moved.gather({std::move(found)});
  }
  return moved;
}

}  // namespace

ReadingProgress progress_at_cut(const Job& job, const Parent& parent, const Inventory& inventory,
                                const DistributedBitmap& members, ReadingProgress of_parent) {
  std::vector<u64>& epochs = of_parent.epochs;
  TokenSet& unread = of_parent.unread;
  const std::vector<std::optional<Place>> origins = places_at_cut(parent, inventory, epochs.size());
  std::vector<Move> moves;
  std::vector<Range> renewed;  // The old state of these documents does not count.
  std::vector<u64> takes_read_shards(epochs.size());
  for (u64 c = 0; c < epochs.size(); ++c) {
    for (u64 s = inventory.corpora[c].shards.begin; s < inventory.corpora[c].shards.end; ++s) {
      const u64 first = inventory.shards[s].first_document;
      const Range documents{first, first + inventory.shards[s].facts().documents};
      const std::optional<Place>& origin = origins[s];
      if (!origin || epochs[origin->corpus] == 0) {
        renewed.push_back(documents);
        continue;
      }
      const u64 known = least(documents.size(), documents_at_cut(parent, inventory, origin->row));
      renewed.push_back({origin->row == s ? first + known : first, documents.end});
      if (origin->row == s) continue;
      const u64 before = inventory.shards[origin->row].first_document;
      moves.push_back({{before, before + known}, first});
      takes_read_shards[c] += members.count(documents);
    }
  }
  const TokenSet moved = follow(job, inventory, unread, moves);
  unread.reset(renewed, members);
  for (const Move& move : moves) unread.whole.erase({move.to, move.to + move.from.size()});
  unread.whole.insert(moved.whole, moved.whole.mine());
  fail_together(job.comm, [&] {
    unread.parts.insert(unread.parts.end(), moved.parts.begin(), moved.parts.end());
  });
  unread.settle();
  unread.keep_only(members);

  job.comm.sum(takes_read_shards);
  for (u64 c = 0; c < epochs.size(); ++c) {
    if (epochs[c] == 0 && takes_read_shards[c] != 0) epochs[c] = 1;
    if (epochs[c] == 0) unread.whole.erase(inventory.corpora[c].documents);
  }
  return of_parent;
}

}  // namespace corpuscat
