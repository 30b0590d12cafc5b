#include "inspect/locate.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

bool Locator::Query::has(const Piece& piece) const {
  const auto holds = [&](Range range) { return piece.document - range.begin < range.size(); };
  return (rows.empty() || rows.contains(piece.file)) &&
         (documents.empty() || std::ranges::any_of(documents, holds));
}

Locator::Locator(const CatalogFile& catalog, const std::string& split,
                 const std::vector<std::string>& moved_roots)
    : catalog_(catalog),
      files_(catalog, moved_roots),
      split_(split_table(catalog, split)),
      extra_(catalog.extra_tokens()) {}

std::vector<Piece> Locator::pieces_of(u64 sample) const {
  std::vector<Piece> pieces;
  find_pieces(catalog_, files_, split_, split_.corpus_index[sample], split_.corpus_sample[sample],
              extra_, pieces);
  return pieces;
}

std::set<u64> Locator::rows_named(const std::string& name) const {
  const std::string stem = name.ends_with(".idx") ? name.substr(0, name.size() - 4) : name;
  const std::string whole = absolute(stem);
  // The best kind of match comes first.
  std::array<std::map<std::string, std::set<u64>>, 3> matches;
  for (u64 f = 0; f < files_.size(); ++f) {
    const std::string path = files_.full_path(f);
    for (const std::string ending : {"", ".bin"}) {
      if (path == whole + ending) matches[0][path].insert(f);
      if (files_.path[f] == stem + ending) matches[1][path].insert(f);
      if (path.ends_with("/" + stem + ending)) matches[2][path].insert(f);
    }
  }
  for (const auto& paths : matches) {
    if (paths.size() == 1) return paths.begin()->second;
    if (!paths.empty())
      throw DataError(
          catalog_.path(), "",
          cat("'", name, "' could be ", paths.begin()->first, " or ", paths.rbegin()->first));
  }
  throw DataError(catalog_.path(), "", cat("it has no shard '", name, "'"));
}

void Locator::mark(u64 number, Range documents, std::vector<bool>& marks) const {
  marks.resize(split_.drawn(number));
  for (const SegmentTable& segment : split_.segments) {
    const Range positions = segment.first_position.range(number);
    const Range rows = segment.first_row.range(number);
    const auto is_wanted = [&](u64 position) {
      return segment.order[positions.begin + position] - documents.begin < documents.size();
    };
    std::vector<bool> reaches(rows.size());
    for (u64 row = 0; row < rows.size(); ++row) {
      const u64 end =
          row + 1 < rows.size() ? segment.row_position[rows.begin + row + 1] + 1 : positions.size();
      for (u64 p = segment.row_position[rows.begin + row];
           p < least(end, positions.size()) && !reaches[row]; ++p)
        reaches[row] = is_wanted(p);
    }
    for (u64 s = 0; s < segment.drawn[number]; ++s) {
      if (segment.seq_len == 0 ? is_wanted(s)
                               : reaches.at(segment.shuffle[segment.first_shuffled[number] + s]))
        marks.at(segment.first_sample[number] + s) = true;
    }
  }
}

std::vector<u64> Locator::samples_with(const Query& query, u64 threads) const {
  std::vector<std::vector<bool>> marks(split_.corpus.size());
  for (const u64 file : query.rows) {
    const u64 corpus = files_.corpus_of(file);
    const u64 count = files_.documents_in(file);
    const u64 first =
        files_.first_document[file] - files_.first_document[files_.corpus_first_file[corpus]];
    for (const Range range :
         query.documents.empty() ? std::vector{Range{0, count}} : query.documents) {
      if (range.end > count)
        throw DataError(files_.full_path(file), "",
                        cat("it has ", counted(count, "document"), ", counted from 0"));
      for (u64 number = 0; number < marks.size(); ++number) {
        if (split_.corpus[number] == corpus)
          mark(number, {first + range.begin, first + range.end}, marks[number]);
      }
    }
  }
  std::vector<std::vector<u64>> found(threads);
  parallel_for(threads, threads, [&](u64 thread) {
    const Range part = share(size(), thread, threads);
    for (u64 i = part.begin; i < part.end; ++i) {
      const auto& own = marks.at(split_.corpus_index[i]);
      if (own.empty() || !own.at(split_.corpus_sample[i])) continue;
      const auto holds = [&](const Piece& piece) { return query.has(piece); };
      if (std::ranges::any_of(pieces_of(i), holds)) found[thread].push_back(i);
    }
  });
  for (u64 thread = 1; thread < threads; ++thread)
    found[0].insert(found[0].end(), found[thread].begin(), found[thread].end());
  return std::move(found[0]);
}

}  // namespace corpuscat
