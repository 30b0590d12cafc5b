#include "scan/notes.hpp"

#include <map>

#include "base/text.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

std::string_view oddity_warning(const ShardFacts& facts) {
  const OddityWarnings& warnings = descriptor_of(facts.format).oddities;
  if (facts.oddity == Oddity::kScattered) return warnings.scattered;
  return facts.oddity == Oddity::kNested ? warnings.nested : warnings.loose_end;
}

}  // namespace

void note_choices(const Inventory& inventory, Journal& journal) {
  std::map<std::pair<std::string_view, bool>, u64> columns;
  for (const Shard& shard : inventory.shards) {
    if (const auto column = inventory.column_of(shard); !column.empty())
      ++columns[{column, is_tokens(shard.facts().token_type)}];
    if (shard.facts().oddity != Oddity::kNone)
      journal.warn("shards of an odd form",
                   cat(shard.full_path(), ": ", oddity_warning(shard.facts())));
  }
  for (const auto& [column, count] : columns) {
    journal.note(cat("the column '", column.first, "' holds the ",
                     column.second ? "tokens" : "text", " of ", counted(count, "shard")));
  }
}

}  // namespace corpuscat
