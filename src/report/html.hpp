#pragma once

#include <string>
#include <vector>

#include "report/statistics.hpp"

namespace corpuscat {

// Pieces of a page. Arguments that are called `text` or `name` are escaped; others are HTML.

std::string escaped(std::string_view text);

/// The first cell of each row is set to the left. Rows past the first few fold away.
std::string html_table(const std::vector<std::string>& header,
                       const std::vector<std::vector<std::string>>& rows);

/// A bar for a table's cell, with a tick at `mark` if that is not negative. Both are fractions of
/// the cell.
std::string bar(double fraction, double mark = -1);

std::string histogram_chart(const Histogram& counts, const std::string& unit,
                            const std::string& noun);

/// Stacked shares: a column for each of `counts`, over a run of length `total`, with a line at each
/// of `marks`.
std::string share_chart(const std::vector<std::vector<u64>>& counts,
                        const std::vector<std::string>& names, u64 total,
                        const std::vector<u64>& marks);

/// A whole page that needs nothing else, runs no script, and follows the system's light or dark.
std::string html_page(std::string_view name, const std::string& body);

}  // namespace corpuscat
