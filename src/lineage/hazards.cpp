#include "lineage/hazards.hpp"

#include <map>
#include <set>

#include "base/text.hpp"
#include "lineage/recipe_globs.hpp"
#include "plan/megatron.hpp"

namespace corpuscat {
namespace {

using Kind = Match::Kind;

/// What the earlier run did with a file, over all of its rows.
struct Past {
  u64 excluded = 0;          ///< documents
  bool is_read = false;      ///< kept samples may hold its tokens
  bool is_in_train = false;  ///< it is in a corpus of train, which `split` may divide
  bool is_held_out = false;  ///< it is in a split that has data of its own
};

std::vector<Past> pasts_of(const FileTable& files, const Parent* parent, const Matches& matches) {
  std::vector<Past> pasts(files.size());
  for (u64 f = 0; f < files.size(); ++f) {
    Past& past = pasts[matches.first_row[f]];
    past.excluded = most(past.excluded, files.excluded_in(f).size());
    if (parent == nullptr || files.documents_in(f) == 0) continue;
    if (!parent->is_in_train(f)) {
      past.is_held_out = true;
      continue;
    }
    past.is_in_train = true;
    const SegmentTable& last = parent->train().segments[parent->kept() - 1];
    const u64 corpus = files.corpus_of(f);
    const u64 joined = files.first_segment.size() == 0 ? 0 : files.first_segment[f];
    past.is_read = past.is_read ||
                   (joined < parent->kept() && last.first_sample[corpus] + last.drawn[corpus] != 0);
  }
  return pasts;
}

/// "a", "a, and b", "a, b, and c".
std::string listed(const std::vector<std::string>& clauses) {
  std::string text;
  for (u64 i = 0; i < clauses.size(); ++i)
    text += (i == 0 ? "" : (i + 1 == clauses.size() ? ", and " : ", ")) + clauses[i];
  return text;
}

/// The globs that both recipes exclude, and that met nothing in this scan.
std::set<std::string> idle_globs(const Recipe& earlier, const Recipe& recipe,
                                 const Inventory& inventory) {
  const std::set<std::string> before = earlier.exclusion_globs();
  std::set<std::string> idle = recipe.exclusion_globs();
  std::erase_if(idle, [&](const std::string& glob) {
    return !before.contains(glob) || inventory.used_globs.contains(glob);
  });
  return idle;
}

class HazardFinder {
 public:
  HazardFinder(const FileTable& files, const Parent* parent, const Inventory& inventory,
               const Matches& matches)
      : files_(files),
        parent_(parent),
        inventory_(inventory),
        matches_(matches),
        pasts_(pasts_of(files, parent, matches)) {}

  void check_shard(u64 s) {
    const Shard& shard = inventory_.shards[s];
    const auto [file, kind] = matches_.of_shard[s];
    if (kind == Kind::kNew || kind == Kind::kSame || kind == Kind::kAppended) return;
    if (kind == Kind::kRewritten) return check_replaced(file, shard);
    const std::string old = files_.full_path(file);
    if (kind == Kind::kUnproven && !harms_of(file).empty()) {
      hazards.push_back(
          {shard.full_path(), "",
           cat("by its lengths it is ", old == shard.full_path() ? "the same shard" : old,
               shard.facts().documents > files_.documents_in(file) ? " with more documents" : "",
               ", but the earlier catalog has no content sample to prove it. If it is not, kept "
               "samples would change and the wrong documents would be held out or excluded")});
    } else if (kind == Kind::kCopy) {
      add(shard, cat("it holds a copy of ", old), harms_of(file));
    } else if (kind == Kind::kSimilar) {
      add(shard, cat("it may have been made from ", old, ", as it begins alike or has its shape"),
          harms_of(file));
    }
  }

  /// Another shard has moved onto the path of a file that is gone.
  void check_occupant(u64 file, u64 s) {
    const Match& match = matches_.of_shard[s];
    if (match.file == file) return;
    const Shard& shard = inventory_.shards[s];
    const bool was_there = match.follows() && files_.path[match.file] == files_.path[file] &&
                           files_.root_of(match.file) == files_.root_of(file);
    if (!was_there || matches_.was_live[file]) check_replaced(file, shard);
  }

  /// A shard must not pass between train and a split that has data of its own.
  void check_role(u64 s, bool is_in_train) {
    const Match& match = matches_.match_of(s);
    if (!match.follows()) return;
    const Past& past = pasts_[match.file];
    const Shard& shard = inventory_.shards[s];
    const std::string old = files_.full_path(match.file);
    if (is_in_train && past.is_held_out && !past.is_in_train)
      add(shard, cat("it was held out, as ", old), {"validation documents would be trained on"});
    if (!is_in_train && past.is_read && !past.is_held_out)
      add(shard, cat("it was training data, as ", old),
          {"documents that were trained on would be in validation"});
  }

  /// A glob keeps a shard out by its name, so a new name would let it back in.
  void check_escape(u64 s, const RecipeGlobs& globs) {
    const Match& match = matches_.of_shard[s];
    const Shard& shard = inventory_.shards[s];
    if (match.kind == Kind::kNew || match.kind == Kind::kRewritten) return;
    const std::string old = files_.full_path(match.file);
    if (old == shard.full_path() || !globs.leave_out(old, files_.path[match.file])) return;
    hazards.push_back({shard.full_path(), "",
                       cat("it has documents of ", old,
                           ", which the globs exclude, so those would come back under a name that "
                           "no glob excludes")});
  }

  /// What may happen if a file's documents come back as those of a new shard.
  std::vector<std::string> harms_of(u64 file) const {
    const Past& past = pasts_[file];
    std::vector<std::string> harms;
    if (past.is_held_out || (past.is_in_train && has_held_out_share(file)))
      harms.emplace_back("its validation or test documents may be trained on");
    if (past.is_read && splits_by_place())
      harms.emplace_back("documents that were trained on may move into validation");
    if (past.excluded != 0)
      harms.push_back(cat("its ", counted(past.excluded, "excluded document"), " may come back"));
    if (past.is_read) harms.emplace_back("documents that were read may repeat within the epoch");
    return harms;
  }

  std::vector<Fault> hazards;

 private:
  void add(const Shard& shard, const std::string& change, const std::vector<std::string>& harms) {
    if (!harms.empty())
      hazards.push_back({shard.full_path(), "", cat(change, ": ", listed(harms))});
  }

  void check_replaced(u64 file, const Shard& shard) {
    std::vector<std::string> harms = harms_of(file);
    if (!is_read_differently(files_, file, inventory_, shard)) {
      if (pasts_[file].is_read)
        harms.emplace_back("kept samples that use it can no longer be read");
      return add(shard, "the shard was rewritten or replaced", harms);
    }
    if (pasts_[file].is_read) harms.emplace_back("the run would change its tokens midway");
    const std::string_view column = inventory_.column_of(shard);
    add(shard,
        files_.column_of(file) != column ? cat("it is now read from the column '", column,
                                               "', not '", files_.column_of(file), "'")
                                         : (files_.type_of(file) != shard.facts().token_type
                                                ? "it is now read with another token type"
                                                : "it is now cut into other documents"),
        harms);
  }

  bool splits_by_place() const {
    return parent_->recipe().divides() && !parent_->recipe().splits_by_content.value_or(false);
  }

  bool has_held_out_share(u64 file) const {
    if (!splits_by_place()) return false;
    const u64 key = parent_->split_key(file);
    if (parent_->splits_by_range())
      return sequences_of(key, {.share = 0}, split_bounds(parent_->recipe())).end < key;
    const SplitRule rule = split_rule(parent_->recipe());
    for (u64 d = 0; d < files_.documents_in(file); ++d) {
      if (rule(key, d) != 0) return true;
    }
    return false;
  }

  const FileTable& files_;
  const Parent* parent_;
  const Inventory& inventory_;
  const Matches& matches_;
  std::vector<Past> pasts_;
};

}  // namespace

std::vector<Fault> shard_hazards(const FileTable& files, const Recipe& earlier,
                                 const Parent* parent, const Recipe& recipe,
                                 const Inventory& inventory, const Matches& matches,
                                 Journal& journal) {
  HazardFinder finder(files, parent, inventory, matches);
  const RecipeGlobs globs(recipe);
  const RecipeGlobs earlier_globs(earlier);
  std::vector<u64> added;
  for (const Corpus& corpus : inventory.corpora) {
    for (u64 s = corpus.shards.begin; s < corpus.shards.end; ++s) {
      finder.check_role(s, corpus.mixture == 0);
      if (matches.first_shard[s] != s) continue;
      finder.check_shard(s);
      finder.check_escape(s, globs);
      const Match& match = matches.of_shard[s];
      if (match.follows() && matches.was_live[match.file]) continue;
      const Shard& shard = inventory.shards[s];
      if (match.kind == Kind::kNew) added.push_back(s);
      if (earlier_globs.leave_out(shard.full_path(), shard.path()) ||
          (match.follows() &&
           earlier_globs.leave_out(files.full_path(match.file), files.path[match.file])))
        journal.warn("shards that come back",
                     cat(shard.full_path(), " was excluded, and this recipe lets it back in"));
    }
  }
  const std::string new_shards =
      added.empty()
          ? ""
          : cat(inventory.shards[added[0]].full_path(),
                added.size() > 1 ? cat(" and ", with_commas(added.size() - 1), " more are") : " is",
                " new");
  for (const auto& [f, leftover] : matches.leftovers) {
    if (leftover.occupant != kNoRow) {
      finder.check_occupant(f, leftover.occupant);
    } else if (leftover.is_overwritten && parent != nullptr) {
      journal.warn(
          "retired shards that were rewritten",
          cat(files.full_path(f),
              " is retired and was rewritten, so kept samples that use it can no longer be read"));
    } else if (!added.empty() && matches.was_live[f] && !leftover.is_there &&
               !finder.harms_of(f).empty()) {
      journal.warn("shards that are gone while others are new",
                   cat(files.full_path(f), " is gone, and ", new_shards,
                       ". If new shards were made from it, ", listed(finder.harms_of(f))));
    }
  }
  for (const std::string& glob :
       added.empty() ? std::set<std::string>() : idle_globs(earlier, recipe, inventory))
    journal.warn("globs without effect",
                 cat("the glob '", glob, "' excludes nothing now, and ", new_shards,
                     ". If what it excluded was renamed, that has come back"));
  return std::move(finder.hazards);
}

std::vector<Fault> padding_hazards(const Parent& parent, const Recipe& recipe) {
  const std::optional<u64> old = parent.recipe().tokenizer.pad_id;
  if (old == recipe.tokenizer.pad_id) return {};
  bool is_padded = false;
  for (const SplitTable& split : parent.splits()) {
    const bool is_train = &split == &parent.train();
    for (u64 k = 0; k < (is_train ? parent.kept() : split.segments.size()); ++k) {
      // Megatron's last validation sample may be a padded one.
      const bool pads = split.segments[k].is_best_fit || (!is_train && split.segments[k].mingles);
      is_padded = is_padded || (pads && (is_train || recipe.keeps_validation));
    }
  }
  if (!is_padded && !old) return {};
  return {{parent.catalog().path(), "",
           cat("its pad id is ", old ? cat(*old) : "-1", ", not ", *recipe.tokenizer.pad_id, ": ",
               is_padded ? "the padding of kept samples would change"
                         : "a trainer would mask other tokens of kept samples")}};
}

std::vector<Fault> kept_validation_hazards(const Parent& parent, const Inventory& inventory,
                                           const Matches& matches,
                                           const std::vector<u64>& live_rows, Journal& journal) {
  const FileTable& files = parent.files();
  std::map<u64, std::vector<u64>> newly_excluded;  // of each file that those samples read
  for (const SplitTable& split : parent.splits()) {
    if (&split == &parent.train()) continue;
    each_document(files, split, [&](u64 row, u64 document) {
      const u64 file = matches.first_row[row];
      const u64 number = document - files.first_document[row];
      std::vector<u64>& numbers = newly_excluded[file];
      if (live_rows[file] != kNoRow &&
          std::ranges::binary_search(inventory.excluded,
                                     inventory.shards[live_rows[file]].first_document + number))
        numbers.push_back(number);
    });
  }
  std::vector<Fault> hazards;
  for (const auto& [file, numbers] : newly_excluded) {
    const std::string path = files.full_path(file);
    if (!numbers.empty()) {
      hazards.push_back(
          {path, "",
           cat("document ", std::ranges::min(numbers),
               " is excluded, but the kept validation samples would still serve it")});
    }
    if (live_rows[file] != kNoRow) continue;
    if (!matches.leftovers.at(file).is_there) {
      hazards.push_back(
          {path, "", "the shard is gone or changed, and kept validation samples need it"});
    } else {
      journal.warn("retired shards that validation needs",
                   cat(path, " is retired, but kept validation samples read it; do not delete it"));
    }
  }
  return hazards;
}

void refuse_unless_accepted(std::vector<Fault> hazards, bool is_accepted, Journal& journal) {
  for (Fault& hazard : hazards) {
    if (is_accepted) journal.warn("accepted changes", "accepted: " + hazard.message());
    hazard.cause += "; --accept-changes builds all the same";
  }
  if (!is_accepted) throw_if_any(std::move(hazards));
}

}  // namespace corpuscat
