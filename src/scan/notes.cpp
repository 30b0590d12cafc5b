#include "scan/notes.hpp"

#include <map>

#include "base/text.hpp"

namespace corpuscat {

void note_choices(const Inventory& inventory, Journal& journal) {
  std::map<std::pair<std::string_view, bool>, u64> columns;
  for (const Shard& shard : inventory.shards) {
    if (const auto column = inventory.column_of(shard); !column.empty())
      ++columns[{column, is_tokens(shard.facts().token_type)}];
    if (shard.facts().has_loose_end) {
      journal.warn(
          "tokens in no document",
          cat(shard.full_path(), ": the tokens after its last document's end are left out"));
    }
  }
  for (const auto& [column, count] : columns) {
    journal.note(cat("the column '", column.first, "' holds the ",
                     column.second ? "tokens" : "text", " of ", counted(count, "shard")));
  }
}

}  // namespace corpuscat
