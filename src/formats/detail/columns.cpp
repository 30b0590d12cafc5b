#include "formats/detail/columns.hpp"

#include <functional>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

using Kind = Column::Kind;

bool can_be_tokens(const Column& column) {
  return column.kind == Kind::kTokens || column.kind == Kind::kPerhapsTokens;
}

}  // namespace

ColumnChoice choose_column(const std::string& path, std::span<const Column> columns,
                           const ShardOptions& options) {
  const auto refuse = [&](const std::string& cause) {
    std::string names;
    for (const Column& column : columns.first(least(columns.size(), 30)))
      names += cat(names.empty() ? "'" : ", '", column.name, "'");
    return DataError(path, "",
                     cat(cause, "; its columns are ", names.empty() ? "none" : names,
                         ". Name one with --token-column or --text-column"));
  };
  const auto only = [&](const std::function<bool(const Column&)>& fits) {
    std::optional<u64> found;
    for (u64 i = 0; i < columns.size(); ++i) {
      if (!fits(columns[i])) continue;
      if (found)
        throw refuse(cat("both '", columns[*found].name, "' and '", columns[i].name,
                         "' could hold the documents"));
      found = i;
    }
    return found;
  };

  if (options.token_column || options.text_column) {
    if (const auto i =
            only([&](const Column& column) { return column.name == options.token_column; })) {
      if (!can_be_tokens(columns[*i]))
        throw refuse(cat("the column '", columns[*i].name, "' does not hold integer tokens"));
      return {*i, true};
    }
    if (const auto i =
            only([&](const Column& column) { return column.name == options.text_column; }))
      return {*i, false};
    throw refuse(cat("there is no column '",
                     options.token_column ? *options.token_column : *options.text_column, "'"));
  }
  const auto has_usual_name = [](const Column& column) {
    return can_be_tokens(column) &&
           (column.name == "tokens" || column.name == "input_ids" || column.name == "token_ids");
  };
  if (const auto i = only(has_usual_name)) return {*i, true};
  if (const auto i = only(
          [](const Column& column) { return column.kind == Kind::kText && column.name == "text"; }))
    return {*i, false};
  for (const Kind kind : {Kind::kTokens, Kind::kText, Kind::kPerhapsTokens}) {
    if (const auto i = only([&](const Column& column) { return column.kind == kind; }))
      return {*i, kind != Kind::kText};
  }
  throw refuse("no column holds tokens or text");
}

}  // namespace corpuscat
