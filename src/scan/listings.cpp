#include "scan/listings.hpp"

#include "cluster/collectives.hpp"

namespace corpuscat {
namespace {

/// Part of a listing, on its way to the other ranks.
struct Piece {
  u64 rank = 0;
  std::string folder;
  std::string entries;
  u64 strays = 0;
  int error = 0;
  std::vector<std::string> kinds;

  void fields(auto& archive) { archive(rank, folder, entries, strays, error, kinds); }
};

/// Collective. Adds what the other ranks found to `all`, in rounds of bounded size.
void exchange(const Communicator& comm, const Listings& own, ShardStore& store, Listings& all) {
  const u64 round_bytes = most(u64{1} << 16, (u64{4} << 20) / comm.size());
  auto next = own.begin();
  for (u64 sent = 0;;) {
    std::vector<Piece> pieces;
    for (u64 bytes = 0; next != own.end() && bytes < round_bytes;) {
      const Listing& listing = next->second;
      Piece& piece =
          pieces.emplace_back(Piece{comm.rank(), next->first, "", sent == 0 ? listing.strays : 0,
                                    listing.error, listing.kinds});
      for (; sent < listing.entries.size() && bytes + piece.entries.size() < round_bytes; ++sent)
        piece.entries.append(reinterpret_cast<const char*>(listing.entries[sent]),
                             listing.entries[sent]->bytes());
      bytes += sizeof(Piece) + piece.folder.size() + piece.entries.size();
      if (sent < listing.entries.size()) break;
      ++next;
      sent = 0;
    }
    pieces = all_gather(comm, std::move(pieces));
    if (pieces.empty()) return;
    for (const Piece& piece : pieces) {
      if (piece.rank == comm.rank()) continue;
      Listing& whole = all[piece.folder];
      merge(whole, {{}, piece.strays, piece.error, piece.kinds});
      store.add_all(piece.entries, whole.entries);
    }
  }
}

}  // namespace

void Listing::add_kind(std::string_view kind) {
  constexpr u64 kMostKinds = 8;
  const auto place = std::ranges::lower_bound(kinds, kind);
  if (place == kinds.end() || *place != kind) kinds.emplace(place, kind);
  kinds.resize(least(kinds.size(), kMostKinds));
}

void merge(Listing& whole, const Listing& part) {
  whole.entries.insert(whole.entries.end(), part.entries.begin(), part.entries.end());
  whole.strays += part.strays;
  whole.error = std::max(whole.error, part.error);
  for (const std::string& kind : part.kinds) whole.add_kind(kind);
}

void complete(const Job& job, ShardStore& store, Listings& found) {
  if (job.comm.size() > 1) {
    Listings others;
    exchange(job.comm, found, store, others);
    while (!others.empty()) {
      const auto node = others.extract(others.begin());
      merge(found[node.key()], node.mapped());
    }
  }
  std::vector<Listing*> fresh;
  for (auto& [folder, listing] : found) fresh.push_back(&listing);
  parallel_for(fresh.size(), job.threads, [&](u64 i) {
    fresh[i]->entries.shrink_to_fit();
    std::ranges::sort(fresh[i]->entries, {},
                      [](const Entry* entry) { return std::pair(entry->name(), entry->kind); });
  });
}

}  // namespace corpuscat
