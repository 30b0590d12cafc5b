#include "scan/stamps.hpp"

#include <cstring>

#include "base/hash.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "catalog/array_names.hpp"
#include "scan/stored_shard.hpp"
#include "storage/draft.hpp"
#include "storage/folder.hpp"

namespace corpuscat {
namespace {

constexpr std::string_view kEnding = ".stamps";

std::string header(const std::string& snapshot_id) {
  return cat("corpuscat stamps 1 ", snapshot_id, "\n");
}

/// This line follows the checksum, and each line after it is a warning.
constexpr std::string_view kWarningsTitle = "\nwarnings\n";

/// The file begins with its header, a record for each row of the file table, and their checksum.
std::vector<CatalogCache::Record> load(const std::string& path, const std::string& snapshot_id,
                                       u64 rows) try {
  const File file = File::open(path);
  const std::string expected = header(snapshot_id);
  const u64 bytes = rows * sizeof(CatalogCache::Record);
  std::string text(expected.size() + bytes + sizeof(u64), '\0');
  file.read(0, text.data(), text.size());
  u64 checksum = 0;
  std::memcpy(&checksum, &text[expected.size() + bytes], sizeof checksum);
  if (!text.starts_with(expected) || checksum != hash64(text.data(), text.size() - sizeof checksum))
    return {};
  std::vector<CatalogCache::Record> records(rows);
  text.copy(reinterpret_cast<char*>(records.data()), bytes, expected.size());
  return records;
} catch (const DataError&) {
  return {};
}

}  // namespace

void save_stamps(const std::string& catalog, const std::string& snapshot_id,
                 const Inventory& inventory, const std::vector<std::string>& warnings,
                 Journal& journal) try {
  constexpr u64 kPieceBytes = u64{1} << 20;
  std::string piece;
  const auto append = [&](const auto& value) {
    piece.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  Hasher hasher;
  std::span<const Shard> rest = inventory.shards;
  bool is_first = true;
  const auto next_piece = [&]() -> std::string_view {
    if (!is_first && rest.empty()) return {};
    piece = std::exchange(is_first, false) ? header(snapshot_id) : "";
    for (; !rest.empty() && piece.size() < kPieceBytes; rest = rest.subspan(1)) {
      const ShardFacts& facts = rest[0].facts();
      append(CatalogCache::Record{rest[0].probe->stamp, facts.groups, facts.longest, facts.oddity,
                                  facts.has_foreign_id, facts.lacks_eod, facts.label_column});
    }
    hasher.add(piece);
    if (!rest.empty()) return piece;
    append(hasher.digest64());
    piece += kWarningsTitle;
    for (const std::string& warning : warnings) piece += printable(warning) + "\n";
    return piece;
  };
  save_pieces(cat(catalog, kEnding), next_piece, false);
} catch (const DataError& error) {
  journal.warn("stamps", cat(error.what(), "; --reuse will open every shard"));
}

std::optional<std::vector<std::string>> stored_warnings(const CatalogFile& catalog) try {
  const File file = File::open(cat(catalog.path(), kEnding));
  const std::string expected = header(catalog.snapshot_id());
  std::string start(expected.size(), '\0');
  file.read(0, start.data(), start.size());
  const u64 offset =
      expected.size() + FileTable(catalog).size() * sizeof(CatalogCache::Record) + sizeof(u64);
  std::string text(file.status().size - least(offset, file.status().size), '\0');
  if (start != expected || text.empty()) return std::nullopt;
  file.read(offset, text.data(), text.size());
  if (!text.starts_with(kWarningsTitle)) return std::nullopt;
  std::vector<std::string> warnings;
  for (const std::string_view line :
       split_at(std::string_view(text).substr(kWarningsTitle.size()), '\n')) {
    if (!line.empty()) warnings.emplace_back(line);
  }
  return warnings;
} catch (const DataError&) {
  return std::nullopt;
}

CatalogCache::CatalogCache(const CatalogFile& catalog, Journal& journal) : files_(catalog) {
  if (!catalog.has(arrays::kLocationSample)) {
    journal.note(cat(catalog.path(), " has no content samples, so every shard is opened"));
    return;
  }
  records_ = load(cat(catalog.path(), kEnding), catalog.snapshot_id(), files_.size());
  const std::string folder(parent_of(absolute(catalog.path())));
  if (records_.empty()) {
    list_folder(folder, [&](std::string_view name, std::optional<Status::Kind> /*kind*/) {
      if (records_.empty() && name.ends_with(kEnding))
        records_ = load(join(folder, name), catalog.snapshot_id(), files_.size());
    });
  }
  if (records_.empty())
    journal.warn("stamps", cat(catalog.path(), kEnding,
                               " is missing or of another catalog, so every shard is opened"));
  for (u64 f = 0; f < records_.size(); ++f) {
    if (!files_.is_retired(f)) rows_.emplace_back(records_[f].stamp, f);
  }
  std::ranges::sort(rows_);
}

std::optional<u64> CatalogCache::row_with(u64 stamp) const {
  const auto found = std::ranges::lower_bound(rows_, std::pair(stamp, u64{0}));
  if (found == rows_.end() || found->first != stamp) return std::nullopt;
  return found->second;
}

std::optional<Probed> CatalogCache::find(u64 stamp, DocumentStore& /*store*/) const {
  const std::optional<u64> row = row_with(stamp);
  if (!row) return std::nullopt;
  const u64 file = *row;
  Probed probed{stored_facts(files_, file),
                {},
                files_.column.size() == 0 ? "" : std::string(files_.column[file]),
                file};
  probed.facts.longest = records_[file].longest;
  probed.facts.groups = records_[file].groups;
  probed.facts.oddity = records_[file].oddity & 3;
  probed.facts.has_foreign_id = records_[file].has_foreign_id != 0;
  probed.facts.lacks_eod = records_[file].lacks_eod != 0;
  probed.facts.label_column = records_[file].label_column & 7;
  return probed;
}

}  // namespace corpuscat
