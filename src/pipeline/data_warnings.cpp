#include "pipeline/data_warnings.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

bool is_live(const Shard& shard) { return !shard.is_retired() && shard.facts().documents != 0; }

bool has_rows_of_one_length(const Shard& shard) {
  return shard.facts().tokens == shard.facts().documents * shard.facts().longest;
}

/// Counts the shards of a corpus that show each sign.
class Signs {
 public:
  void add(const Shard& shard, std::string sign) {
    ++seen_.try_emplace(std::move(sign), &shard, 0).first->second.second;
  }

  void report(std::vector<std::string>& warnings) const {
    for (const auto& [sign, seen] : seen_) {
      warnings.push_back(
          cat(seen.first->full_path(),
              seen.second == 1 ? "" : cat(" (and ", with_commas(seen.second - 1), " more)"), ": ",
              sign));
    }
  }

 private:
  std::map<std::string, std::pair<const Shard*, u64>> seen_;
};

/// Calls `visit` with each run of shards that share a folder.
template <class Visit>
void each_folder(std::span<const Shard> shards, const Visit& visit) {
  while (!shards.empty()) {
    u64 count = 1;
    while (count < shards.size() && (shards[count].folder == shards[0].folder ||
                                     shards[count].folder->path == shards[0].folder->path))
      ++count;
    visit(shards.first(count));
    shards = shards.subspan(count);
  }
}

/// The first word of `name` that is one of `wanted`, or nothing.
std::string word_among(std::string_view name, std::initializer_list<std::string_view> wanted) {
  for (const std::string& word : words_in(name)) {
    if (is_one_of(word, wanted)) return word;
  }
  return "";
}

/// The word by which a name marks data as held out, or nothing.
std::string held_out_word(std::string_view name) {
  // "dev" is too common a word to count among others.
  if (name.starts_with("dev")) {
    const std::vector<std::string> stem = words_in(name.substr(0, name.find('.')));
    if (stem[0] == "dev" && (stem.size() == 1 || is_one_of(stem[1], {"of", "text"}))) return "dev";
  }
  return word_among(name, {"test", "testset", "val", "valid", "validation", "eval", "evals",
                           "evaluation", "heldout", "holdout"});
}

/// The folders above a source are the user's own affair, and so is a word within its name.
std::string held_out_word(const Folder& folder) {
  const std::string_view source = folder.source != nullptr ? folder.source->path : folder.path;
  const std::string_view top = is_within(folder.path, source) ? source : folder.path;
  std::string word = words_in(name_of(top)).size() == 1 ? held_out_word(name_of(top)) : "";
  for (const std::string_view name : split_at(below(folder.path, top), '/')) {
    if (word.empty()) word = held_out_word(name);
  }
  return word;
}

/// The word by which a shard's name says that it holds no tokens, or nothing.
std::string label_word(const Shard& shard) {
  if (!is_tokens(shard.facts().token_type)) return "";
  return word_among(shard.entry->name(),
                    {"label", "labels", "mask", "masks", "offsets", "lengths"});
}

/// "train-00002-of-00008.parquet" is "train-" and "00008.parquet".
std::optional<std::pair<std::string_view, std::string_view>> series_of(std::string_view name) {
  const size_t of = name.rfind("-of-");
  if (of == std::string_view::npos || of == 0) return std::nullopt;
  const size_t number = name.find_last_not_of("0123456789", of - 1) + 1;
  const std::string_view rest = name.substr(of + 4);
  const std::string_view total = rest.substr(0, rest.find_first_not_of("0123456789"));
  if (number == of || total.empty()) return std::nullopt;
  return std::pair(name.substr(0, number), total);
}

void look_at_names(std::span<const Shard> shards, bool is_trained_on, Signs& signs) {
  const std::string of_folder = held_out_word(*shards[0].folder);
  const bool has_tokens =
      std::ranges::any_of(shards, [](const Shard& shard) { return label_word(shard).empty(); });
  std::map<std::string_view, std::string_view> totals;
  for (const Shard& shard : shards) {
    if (!is_live(shard)) continue;
    const std::string_view name = shard.entry->name();
    if (const std::string word = of_folder.empty() ? held_out_word(name) : of_folder;
        is_trained_on && !word.empty()) {
      signs.add(shard, cat("its path says '", word,
                           "', but it would be trained on; --exclude it, or name it under "
                           "`validation` in a recipe"));
    }
    if (const std::string word = label_word(shard); has_tokens && !word.empty())
      signs.add(shard,
                cat("its name says '", word, "', but it would be read as tokens; --exclude it"));
    if (const auto series = series_of(name);
        series && totals.insert(*series).first->second != series->second) {
      signs.add(shard, cat("other shards of its name are 'of-", totals[series->first],
                           "', so some may be left from an earlier run; --exclude those"));
    }
    const std::string_view plain = unpacked_name(name);
    if (plain != name && std::ranges::binary_search(shards, plain, {}, [](const Shard& other) {
          return other.entry->name();
        })) {
      signs.add(shard, "its unpacked copy lies beside it, and both would be read; --exclude one");
    }
  }
}

/// Shards that may have been joined into another.
struct Parts {
  const Shard* first = nullptr;
  u64 count = 0;
  u64 documents = 0;
  u64 tokens = 0;

  void add(const Shard& shard) {
    if (count++ == 0) first = &shard;
    documents += shard.facts().documents;
    tokens += shard.facts().tokens;
  }
};

/// A name in which each number is a zero, so that those of one series are equal.
std::string pattern_of(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || !pattern.ends_with('0')) pattern += is_digit ? '0' : letter;
  }
  return pattern;
}

/// Each series of names in a folder, all of its shards, and all but the largest.
std::vector<Parts> parts_in(std::span<const Shard> shards) {
  const Shard* largest =
      &*std::ranges::max_element(shards, {}, [](const Shard& s) { return s.facts().documents; });
  std::vector<Parts> found(2);
  std::unordered_map<std::string, Parts> series;
  for (const Shard& shard : shards) {
    if (!is_live(shard)) continue;
    found[0].add(shard);
    if (&shard != largest) found[1].add(shard);
    series[pattern_of(shard.entry->name())].add(shard);
  }
  for (const auto& [pattern, parts] : series) found.push_back(parts);
  std::erase_if(found, [](const Parts& parts) { return parts.count < 2; });
  std::ranges::sort(found, {},
                    [](const Parts& parts) { return std::pair(parts.first, parts.count); });
  return found;
}

}  // namespace

void warn_of_names(const Recipe& recipe, const Inventory& inventory,
                   std::vector<std::string>& warnings) {
  for (const Corpus& corpus : inventory.corpora) {
    const std::string& split = recipe.mixtures[corpus.mixture].split;
    const bool is_trained_on = split == "train" || (split.empty() && recipe.has_split(0));
    Signs signs;
    each_folder(inventory.shards_of(corpus), [&](std::span<const Shard> shards) {
      if (std::ranges::any_of(shards, is_live)) look_at_names(shards, is_trained_on, signs);
    });
    signs.report(warnings);
  }
}

void warn_of_contents(const Recipe& recipe, const Inventory& inventory,
                      std::vector<std::string>& warnings) {
  const Tokenizer& tokenizer = recipe.tokenizer;
  for (const Corpus& corpus : inventory.corpora) {
    const std::span<const Shard> shards = inventory.shards_of(corpus);
    // Rows that were packed already need not end with a document, so a sample may miss every end.
    const bool has_no_eod = std::ranges::all_of(
        shards, [](const Shard& shard) { return !is_live(shard) || shard.facts().lacks_eod; });
    Signs signs;
    for (const Shard& shard : shards) {
      const ShardFacts& facts = shard.facts();
      if (!is_live(shard)) continue;
      if (facts.has_foreign_id) {
        signs.add(shard,
                  cat("it has ids that are negative or past the vocabulary",
                      tokenizer.vocab_size > 0 ? " of " + with_commas(*tokenizer.vocab_size) : "",
                      "; check --vocab-size, the token type, and which tokenizer wrote it"));
      }
      if (facts.lacks_eod && (has_no_eod || !has_rows_of_one_length(shard))) {
        signs.add(shard,
                  cat("its content sample has no end-of-document id ", tokenizer.eod_id.value_or(0),
                      "; check --eod-id, or tokenise it again with that id appended"));
      }
      if (facts.label_column != 0) {
        signs.add(shard, cat("the column '", kLabelColumns.at(facts.label_column - 1),
                             "' is ignored, so every token of '", inventory.column_of(shard),
                             "' will count for the loss; drop that column if this is meant"));
      }
      if (facts.groups >= 2 && facts.groups <= facts.documents) {
        signs.add(
            shard,
            "its index has several sequences in a document, such as sentences, and each would "
            "be shuffled and split on its own; tokenise it again without --split-sentences");
      }
    }
    signs.report(warnings);
  }
}

void warn_of_merges(const Inventory& inventory, std::vector<std::string>& warnings) {
  std::map<std::pair<u64, u64>, Parts> by_size;
  const auto offer = [&](const Parts& parts) {
    if (parts.count >= 2) by_size.try_emplace({parts.documents, parts.tokens}, parts);
  };
  each_folder(inventory.shards, [&](std::span<const Shard> shards) {
    if (shards.size() >= 2) std::ranges::for_each(parts_in(shards), offer);
  });
  for (const Corpus& corpus : inventory.corpora) {
    Parts all;
    for (const Shard& shard : inventory.shards_of(corpus)) {
      if (is_live(shard)) all.add(shard);
    }
    offer(all);
  }
  for (const Shard& shard : inventory.shards) {
    const auto found = by_size.find({shard.facts().documents, shard.facts().tokens});
    if (!is_live(shard) || found == by_size.end()) continue;
    const Parts& parts = found->second;
    // With rows of one length, the counts add up by chance too often.
    const u64 head = shard.facts().sample.head;
    if (has_rows_of_one_length(shard) && (head == 0 || head != parts.first->facts().sample.head))
      continue;
    warnings.push_back(cat(shard.full_path(), " has just as many documents and tokens as ",
                           parts.first->full_path(), " and ", with_commas(parts.count - 1),
                           " more together; if it was merged from them, --exclude it or them"));
  }
}

}  // namespace corpuscat
