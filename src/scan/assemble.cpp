#include "scan/assemble.hpp"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

u64 file_key(u32 holder, u32 slot) { return u64{holder} << 32 | slot; }

class Assembler {
 public:
  Assembler(const Recipe& recipe, const Sites& sites, u64 finds, Journal& journal)
      : recipe_(recipe), journal_(journal) {
    inventory_.roots = sites.roots;
    inventory_.shards.reserve(finds);
  }

  /// `finds` are those of all trees of one mixture.
  void add_trees(u64 mixture, std::span<Find> finds) {
    std::map<std::string, std::vector<Find>, std::less<>> by_name;
    for (Find& find : without_doubles(finds)) {
      const size_t slash = find.path.find('/');
      by_name[slash == std::string::npos ? "." : find.path.substr(0, slash)].push_back(
          std::move(find));
    }
    for (auto& [name, members] : by_name) {
      const Origin origin{join(inventory_.roots[members[0].site->root], name == "." ? "" : name),
                          ""};
      add_corpus({name, mixture, std::nullopt, origin, {}, {}, 0}, members);
    }
  }

  void add_named(u64 mixture, const CorpusRecipe& corpus, std::span<Find> finds) {
    finds = without_doubles(finds);
    // Globs may drop whole lines of a list. The weights of those lines go with them.
    std::optional<double> weight = corpus.weight;
    if (corpus.sources[0].weight &&
        !(recipe_.globs.include.empty() && recipe_.globs.exclude.empty())) {
      weight = weight_left(corpus, finds);
    }
    if (!finds.empty()) add_corpus({corpus.name, mixture, weight, corpus.origin, {}, {}, 0}, finds);
  }

  Inventory finish() {
    for (u64 m = 0; m < recipe_.mixtures.size(); ++m) check_names(inventory_.corpora_of(m));
    mark_repeats();
    inventory_.add_up();
    return std::move(inventory_);
  }

 private:
  std::string shown(const Find& find) const {
    return join(inventory_.roots[find.site->root], find.path);
  }

  static double weight_left(const CorpusRecipe& corpus, std::span<const Find> finds) {
    std::unordered_set<const Source*> alive;
    for (const Find& find : finds) alive.insert(find.site->source);
    double weight = 0;
    for (const Source& source : corpus.sources)
      weight += alive.contains(&source) ? *source.weight : 0;
    return weight;
  }

  /// Keeps the plainest name of each file: the one with the fewest links, then the first in order.
  std::span<Find> without_doubles(std::span<Find> finds) {
    if (finds.size() < 2) return finds;
    const auto rank = [](const Find& find) {
      return std::tuple(find.links, find.probe->may_have_other_names, std::string_view(find.path),
                        find.site);
    };
    std::unordered_map<u64, const Find*> best(finds.size());
    for (const Find& find : finds) {
      const Find*& kept = best[file_key(find.probe->holder, find.probe->slot)];
      if (kept == nullptr || rank(find) < rank(*kept)) kept = &find;
    }
    if (best.size() == finds.size()) return finds;
    for (Find& find : finds) {
      const Find* kept = best[file_key(find.probe->holder, find.probe->slot)];
      if (kept == &find) continue;
      const bool is_same_name = shown(find) == shown(*kept);
      if (!is_same_name && is_taken_by_fms(name_of(find.path)))
        inventory_.skipped.push_back(shown(find));
      find.probe = nullptr;
      if (is_same_name && find.entry != nullptr) continue;  // A merged index lists it again.
      journal_.warn("files reached twice",
                    is_same_name ? cat(shown(find), " is reached twice; it counts once")
                                 : cat(shown(find), " is the same file as ", shown(*kept),
                                       "; it counts once"));
    }
    return {finds.begin(), std::remove_if(finds.begin(), finds.end(),
                                          [](const Find& find) { return find.probe == nullptr; })};
  }

  void add_corpus(Corpus corpus, std::span<Find> finds) {
    std::ranges::sort(finds, [](const Find& a, const Find& b) {
      return std::tie(a.path, a.site->root) < std::tie(b.path, b.site->root);
    });
    auto& shards = inventory_.shards;
    corpus.shards = {shards.size(), shards.size() + finds.size()};
    for (Find& find : finds) {
      shards.push_back({std::move(find.path), find.site->root, find.probe->facts, find.site->source,
                        false, find.probe->holder, find.probe->slot, find.probe->column,
                        find.entry == nullptr ? "" : *find.entry, "", find.probe->stamp,
                        find.probe->reused_row});
    }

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
    std::unordered_map<u64, const Corpus*> first(inventory_.shards.size());
    for (const Corpus& corpus : inventory_.corpora) {
      for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
        Shard& shard = inventory_.shards[s];
        const auto [earlier, is_new] = first.emplace(file_key(shard.holder, shard.slot), &corpus);
        shard.is_repeat = !is_new;
        if (is_new || recipe_.order == Order::kMegatron) continue;
        const bool leaks = earlier->second->mixture != corpus.mixture;
        journal_.warn("files in two corpora",
                      cat(inventory_.full_path(shard), " is in corpus '", earlier->second->name,
                          "' and in corpus '", corpus.name, leaks ? "' of another split" : "'",
                          "; both will serve it"));
      }
    }
  }

  const Recipe& recipe_;
  Journal& journal_;
  Inventory inventory_;
};

}  // namespace

Inventory assemble(const Recipe& recipe, const Sites& sites, std::vector<Find> finds,
                   Journal& journal) {
  if (!std::ranges::is_sorted(finds, {}, &Find::site))
    std::ranges::stable_sort(finds, {}, &Find::site);
  Assembler assembler(recipe, sites, finds.size(), journal);
  std::vector<Fault> faults;
  std::span<Find> rest = finds;
  for (auto site = sites.list.begin(); site != sites.list.end();) {
    const Site& first = *site;
    u64 count = 0;
    for (;
         site != sites.list.end() && site->mixture == first.mixture && site->corpus == first.corpus;
         ++site) {
      const u64 before = count;
      while (count < rest.size() && rest[count].site == &*site) ++count;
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
  Inventory inventory = assembler.finish();
  for (const Site& site : sites.list) {
    if (inventory.corpora_of(site.mixture).empty())
      site.source->origin.fail("no shard passes the globs");
  }
  return inventory;
}

}  // namespace corpuscat
