#include "plan/inherit.hpp"

#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "scan/difference.hpp"
#include "scan/stored_shard.hpp"

namespace corpuscat {
namespace {

/// Finds shards again: by their whole path or, as a root may have moved, by the path below it.
template <class Value>
class ByPath {
 public:
  void add(const std::string& whole, std::string_view below, u64 fingerprint, Value value) {
    for (const std::string& path : {whole, std::string(below)})
      values_[std::to_string(fingerprint) + ' ' + path].push_back(value);
  }

  /// The last that was added and `fits`.
  template <class Fits>
  std::optional<Value> find(const std::string& whole, std::string_view below, u64 fingerprint,
                            const Fits& fits) const {
    for (const std::string& path : {whole, std::string(below)}) {
      const auto found = values_.find(std::to_string(fingerprint) + ' ' + path);
      if (found == values_.end()) continue;
      const auto last = std::find_if(found->second.rbegin(), found->second.rend(), fits);
      if (last != found->second.rend()) return *last;
    }
    return std::nullopt;
  }

 private:
  std::unordered_map<std::string, std::vector<Value>> values_;
};

class Merger {
 public:
  Merger(const Parent& parent, Inventory& inventory)
      : parent_(parent),
        files_(parent.files()),
        inventory_(inventory),
        corpora_(std::exchange(inventory.corpora, {})),
        shards_(std::exchange(inventory.shards, {})),
        is_placed_(shards_.size()) {}

  void run() {
    std::unordered_map<std::string_view, const Corpus*> fresh;
    for (const Corpus& corpus : corpora_) {
      if (corpus.mixture == 0) fresh[corpus.name] = &corpus;
    }
    for (u64 c = 0; c < parent_.train().corpus.size(); ++c) {
      const u64 stored = parent_.train().corpus[c];
      const std::string name(files_.corpus_name[stored]);
      const auto same = fresh.extract(name);
      add(same ? *same.mapped() : Corpus{name, 0, 0, {parent_.catalog().path(), ""}},
          files_.corpus_first_file.range(stored));
    }
    for (const Corpus& corpus : corpora_) {
      if (corpus.mixture != 0 || fresh.contains(corpus.name)) add(corpus, {});
    }
    inventory_.add_up();
    keep_exclusions();
  }

 private:
  void add(Corpus corpus, Range stored) {
    const Range found = corpus.shards;
    ByPath<u64> rows;
    for (u64 s = found.begin; s < found.end && !stored.empty(); ++s)
      rows.add(shards_[s].full_path(), shards_[s].path(), shards_[s].facts().fingerprint, s);
    corpus.shards.begin = inventory_.shards.size();
    for (u64 f = stored.begin; f < stored.end; ++f) {
      const auto same =
          rows.find(files_.full_path(f), files_.path[f], files_.fingerprint[f], [&](u64 s) {
            return !files_.is_retired(f) && !is_placed_[s] &&
                   difference(files_, f, shards_[s].facts()).empty();
          });
      if (same) is_placed_[*same] = true;
      inventory_.shards.push_back(same ? shards_[*same] : retired(f));
      inventory_.shards.back().first_segment =
          files_.first_segment.size() == 0 ? 0 : least(files_.first_segment[f], parent_.kept());
    }
    for (u64 s = found.begin; s < found.end; ++s) {
      if (!is_placed_[s]) inventory_.shards.emplace_back(shards_[s]).first_segment = parent_.kept();
    }
    corpus.shards.end = inventory_.shards.size();
    inventory_.corpora.push_back(std::move(corpus));
  }

  Shard retired(u64 file) {
    auto& roots = inventory_.roots;
    const u64 root = std::ranges::find(roots, files_.roots[files_.root[file]]) - roots.begin();
    if (root == roots.size()) roots.emplace_back(files_.roots[files_.root[file]]);
    ShardStore& store = *inventory_.store;
    Probe probe{stored_facts(files_, file)};
    probe.facts.longest = stored_longest(files_, file);
    probe.home = Probe::Home::kParent;
    probe.row = file;
    if (files_.column.size() != 0 && !files_.column[file].empty()) {
      probe.remark = static_cast<u32>(store.remarks[0].size());
      store.remarks[0].push_back({std::string(files_.column[file]), {}});
    }
    const std::string path = files_.full_path(file);
    Entry* entry = store.add(name_of(path), Entry::Kind::kShard,
                             files_.entry.size() == 0 ? "" : files_.entry[file], probe);
    Shard shard{nullptr, entry, &entry->probe};
    store.move(shard, path, {.root = root, .root_bytes = roots[root].size()});
    if (parent_.catalog().has("location/etag"))
      store.etags[entry] = parent_.catalog().strings("location/etag")[file];
    return shard;
  }

  void keep_exclusions() {
    if (files_.excluded.size() == 0) return;
    ByPath<u64> rows;
    for (u64 f = 0; f < files_.size(); ++f) {
      if (!excluded_in(f).empty())
        rows.add(files_.full_path(f), files_.path[f], files_.fingerprint[f], f);
    }
    for (const Shard& shard : inventory_.shards) {
      std::set<u64> numbers;
      rows.find(shard.full_path(), shard.path(), shard.facts().fingerprint, [&](u64 f) {
        const Range places = excluded_in(f);
        for (u64 i = places.begin; i < places.end; ++i)
          numbers.insert(files_.excluded[i] - files_.first_document[f]);
        return false;  // Every row of this shard has its say.
      });
      for (const u64 number : numbers) inventory_.excluded.push_back(shard.first_document + number);
    }
  }

  Range excluded_in(u64 file) const {
    return {files_.excluded.lower_bound(files_.first_document[file]),
            files_.excluded.lower_bound(files_.first_document[file + 1])};
  }

  const Parent& parent_;
  const FileTable& files_;
  Inventory& inventory_;
  std::vector<Corpus> corpora_;
  std::vector<Shard> shards_;
  std::vector<bool> is_placed_;
};

}  // namespace

void inherit_shards(const Parent& parent, Inventory& inventory) { Merger(parent, inventory).run(); }

Inheritance::Inheritance(const Parent& parent, const Inventory& inventory, const Segment& last)
    : parent_(parent), inventory_(inventory), last_(last) {
  using Place = std::pair<u64, u64>;
  std::vector<Place> old;
  for (u64 c = 0; c < last.supplies.size(); ++c) {
    for (u64 s = inventory.corpora[c].shards.begin; s < inventory.corpora[c].shards.end; ++s) {
      origins_.emplace_back();
      if (inventory.shards[s].first_segment < parent.kept())
        old.push_back(origins_.back().emplace(c, s));
    }
  }
  if (old.size() == origins_.size()) return;
  std::ranges::stable_sort(
      old, {}, [&](Place place) { return inventory.shards[place.second].first_segment; });
  ByPath<Place> rows;
  for (const Place& place : old) {
    const Shard& shard = inventory.shards[place.second];
    rows.add(shard.full_path(), shard.path(), shard.facts().fingerprint, place);
  }
  for (u64 s = 0; s < origins_.size(); ++s) {
    const Shard& shard = inventory.shards[s];
    if (!origins_[s])
      origins_[s] =
          rows.find(shard.full_path(), shard.path(), shard.facts().fingerprint,
                    [&](Place place) { return inventory.shards[place.second].is_retired(); });
  }
}

Ledger Inheritance::ledger(u64 number, const CorpusPool& pool, Memory& memory) const {
  const Corpus& corpus = inventory_.corpora[number];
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
    if (origins_[s] && origins_[s]->first != held)
      old = parent_.ledger(held = origins_[s]->first, last_, memory);
    if (!origins_[s] || old.epochs == 0) {
      for (; member != end; ++member) {
        if (last_.seq_len == 0 || pool.lengths[*member] != 0)
          result.unread.push_back({*member, 0, pool.lengths[*member]});
      }
      continue;
    }
    result.epochs = most(result.epochs, 1);
    const u64 old_first = inventory_.shards[origins_[s]->second].first_document -
                          inventory_.corpora[held].documents.begin;
    for (auto part = std::ranges::lower_bound(old.unread, old_first, {}, &Part::document);
         part != old.unread.end() && member != end; ++part) {
      const u64 document = part->document - old_first + first;
      while (member != end && *member < document) ++member;
      if (member != end && *member == document)
        result.unread.push_back({document, part->start, part->length});
    }
  }
  if (result.epochs == 0) result.unread.clear();
  return result;
}

}  // namespace corpuscat
