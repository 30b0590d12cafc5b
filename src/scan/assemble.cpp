#include "scan/assemble.hpp"

#include <unordered_map>
#include <unordered_set>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

/// Afterwards a probe's `uses` is 2 if several of `shards` have it. Returns whether any is.
bool mark_shared(std::span<const Shard> shards) {
  bool is_any = false;
  for (const Shard& shard : shards) shard.probe->uses = 0;
  for (const Shard& shard : shards) {
    is_any = is_any || shard.probe->uses != 0;
    shard.probe->uses = shard.probe->uses == 0 ? 1 : 2;
  }
  return is_any;
}

/// By their paths below their roots, and then by root.
bool goes_before(const Shard& a, const Shard& b) {
  if (a.folder == b.folder) return a.entry->name() < b.entry->name();
  const std::string_view first = a.folder->below_root();
  const std::string_view second = b.folder->below_root();
  const u64 common = least(first.size(), second.size());
  if (const int order = first.substr(0, common).compare(second.substr(0, common))) return order < 0;
  return std::pair(a.path(), a.folder->root) < std::pair(b.path(), b.folder->root);
}

/// The corpus of a shard in a tree.
std::string_view top_folder(const Shard& shard) {
  const std::string_view path = shard.folder->below_root();
  return path.empty() ? "." : path.substr(0, path.find('/'));
}

class Assembler {
 public:
  Assembler(const Recipe& recipe, Inventory& inventory, Journal& journal)
      : recipe_(recipe), journal_(journal), inventory_(inventory) {}

  /// `finds` are those of all trees of one mixture.
  void add_trees(u64 mixture, std::span<Shard> finds) {
    finds = without_doubles(finds);
    const auto by_corpus = [](const Shard& a, const Shard& b) {
      return a.folder != b.folder && top_folder(a) < top_folder(b);
    };
    if (!std::ranges::is_sorted(finds, by_corpus)) {
      std::ranges::sort(finds, [&](const Shard& a, const Shard& b) {
        return by_corpus(a, b) || (!by_corpus(b, a) && goes_before(a, b));
      });
    }
    while (!finds.empty()) {
      const u64 count = std::ranges::upper_bound(finds, finds[0], by_corpus) - finds.begin();
      const std::string name(top_folder(finds[0]));
      const Origin origin{join(inventory_.roots[finds[0].folder->root], name == "." ? "" : name),
                          ""};
      add_corpus({name, mixture, std::nullopt, origin, {}, {}, 0}, finds.first(count));
      finds = finds.subspan(count);
    }
  }

  void add_named(u64 mixture, const CorpusRecipe& corpus, std::span<Shard> finds) {
    finds = without_doubles(finds);
    // Globs may drop whole lines of a list. The weights of those lines go with them.
    std::optional<double> weight = corpus.weight;
    if (corpus.sources[0].weight &&
        !(recipe_.globs.include.empty() && recipe_.globs.exclude.empty())) {
      weight = weight_left(corpus, finds);
    }
    if (!finds.empty()) add_corpus({corpus.name, mixture, weight, corpus.origin, {}, {}, 0}, finds);
  }

  void finish() {
    inventory_.shards.resize(kept_);
    for (u64 m = 0; m < recipe_.mixtures.size(); ++m) check_names(inventory_.corpora_of(m));
    if (inventory_.corpora.size() > 1 && mark_shared(inventory_.shards)) mark_repeats();
    inventory_.add_up();
  }

 private:
  static double weight_left(const CorpusRecipe& corpus, std::span<const Shard> finds) {
    std::unordered_set<const Source*> alive;
    for (const Shard& find : finds) alive.insert(find.folder->source);
    double weight = 0;
    for (const Source& source : corpus.sources)
      weight += alive.contains(&source) ? *source.weight : 0;
    return weight;
  }

  /// Keeps the plainest name of each file: the one with the fewest links, then the first in order.
  std::span<Shard> without_doubles(std::span<Shard> finds) {
    if (!mark_shared(finds)) return finds;
    const auto rank = [](const Shard& find) {
      return std::tuple(find.folder->links, find.may_be_another_name, find.path(),
                        find.folder->site);
    };
    std::unordered_map<const Probe*, const Shard*> best;
    for (const Shard& find : finds) {
      if (find.probe->uses == 1) continue;
      const Shard*& kept = best[find.probe];
      if (kept == nullptr || rank(find) < rank(*kept)) kept = &find;
    }
    for (Shard& find : finds) {
      const Shard* kept = find.probe->uses == 1 ? &find : best[find.probe];
      if (kept == &find) continue;
      const std::string path = find.full_path();
      const bool is_same_name = path == kept->full_path();
      if (!is_same_name && is_taken_by_fms(find.entry->name())) inventory_.skipped.push_back(path);
      find.probe = nullptr;
      // A merged index lists it again.
      if (is_same_name && find.entry->kind == Entry::Kind::kMosaicShard) continue;
      journal_.warn(
          "files reached twice",
          is_same_name ? cat(path, " is reached twice; it counts once")
                       : cat(path, " is the same file as ", kept->full_path(), "; it counts once"));
    }
    return {finds.begin(), std::remove_if(finds.begin(), finds.end(),
                                          [](const Shard& find) { return find.probe == nullptr; })};
  }

  /// `finds` lie in the inventory's table, after the shards that are kept so far.
  void add_corpus(Corpus corpus, std::span<Shard> finds) {
    if (!std::ranges::is_sorted(finds, goes_before)) std::ranges::sort(finds, goes_before);
    corpus.shards = {kept_, kept_ + finds.size()};
    for (const Shard& find : finds) inventory_.shards[kept_++] = find;
    inventory_.corpora.push_back(std::move(corpus));
  }

  void check_names(Range corpora) const {
    std::unordered_set<std::string_view> names;
    for (u64 c = corpora.begin; c < corpora.end; ++c) {
      const Corpus& corpus = inventory_.corpora[c];
      if (names.insert(corpus.name).second) continue;
      corpus.origin.fail(cat("the corpus '", corpus.name, "' has the name of a tree's folder"));
    }
  }

  void mark_repeats() {
    std::unordered_map<const Probe*, const Corpus*> first;
    for (const Corpus& corpus : inventory_.corpora) {
      for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
        Shard& shard = inventory_.shards[s];
        if (shard.probe->uses == 1) continue;
        const auto [earlier, is_new] = first.emplace(shard.probe, &corpus);
        shard.is_repeat = !is_new;
        if (is_new || recipe_.order == Order::kMegatron) continue;
        const bool leaks = earlier->second->mixture != corpus.mixture;
        journal_.warn(
            "files in two corpora",
            cat(shard.full_path(), " is in corpus '", earlier->second->name, "' and in corpus '",
                corpus.name, leaks ? "' of another split" : "'", "; both will serve it"));
      }
    }
  }

  const Recipe& recipe_;
  Journal& journal_;
  Inventory& inventory_;
  u64 kept_ = 0;
};

}  // namespace

void assemble(const Recipe& recipe, const Sites& sites, Inventory& inventory, Journal& journal) {
  const auto site_of = [](const Shard& shard) { return shard.folder->site; };
  if (!std::ranges::is_sorted(inventory.shards, {}, site_of))
    std::ranges::stable_sort(inventory.shards, {}, site_of);
  Assembler assembler(recipe, inventory, journal);
  std::vector<Fault> faults;
  std::span<Shard> rest = inventory.shards;
  for (auto site = sites.list.begin(); site != sites.list.end();) {
    const Site& first = *site;
    u64 count = 0;
    for (;
         site != sites.list.end() && site->mixture == first.mixture && site->corpus == first.corpus;
         ++site) {
      const u64 before = count;
      while (count < rest.size() && &sites.list[site_of(rest[count])] == &*site) ++count;
      if (count > before || !site->shard.empty()) continue;
      faults.push_back(site->source->origin.fault(
          cat("no shard of a known format ", site->filter.is_empty() ? "is" : "passes the globs",
              " in ", site->source->path)));
    }
    if (first.corpus == nullptr) {
      assembler.add_trees(first.mixture, rest.first(count));
    } else {
      assembler.add_named(first.mixture, *first.corpus, rest.first(count));
    }
    rest = rest.subspan(count);
  }
  throw_if_any(std::move(faults));
  assembler.finish();
  for (const Site& site : sites.list) {
    if (inventory.corpora_of(site.mixture).empty())
      site.source->origin.fail("no shard passes the globs");
  }
}

}  // namespace corpuscat
