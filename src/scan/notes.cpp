#include "scan/notes.hpp"

#include <map>

#include "base/text.hpp"

namespace corpuscat {
namespace {

const char* text_of(const ShardFacts& facts) {
  const bool is_tar = facts.format == Format::kTar;
  if (facts.oddity == Oddity::kScattered)
    return "the members of a sample are not neighbours, so each would be a sample of its own; "
           "write it again with `tar --sort=name`";
  if (facts.oddity == Oddity::kNested)
    return is_tar ? "its members are shards, and each would be one document; unpack it"
                  : "it is one JSON value with no line end, and would be one document; if it holds "
                    "many, write one on each line";
  if (is_tar)
    return "it does not end at its end mark, so it is cut short, or is several tars of which only "
           "the first is read; write it again";
  return facts.format == Format::kMegatron
             ? "it is longer than its index says, and the rest is left out; if it was written "
               "again, the index is stale"
             : "the tokens after its last document's end are left out";
}

}  // namespace

void note_choices(const Inventory& inventory, Journal& journal) {
  std::map<std::pair<std::string_view, bool>, u64> columns;
  for (const Shard& shard : inventory.shards) {
    if (const auto column = inventory.column_of(shard); !column.empty())
      ++columns[{column, is_tokens(shard.facts().token_type)}];
    if (shard.facts().oddity != Oddity::kNone)
      journal.warn("shards of an odd form", cat(shard.full_path(), ": ", text_of(shard.facts())));
  }
  for (const auto& [column, count] : columns) {
    journal.note(cat("the column '", column.first, "' holds the ",
                     column.second ? "tokens" : "text", " of ", counted(count, "shard")));
  }
}

}  // namespace corpuscat
