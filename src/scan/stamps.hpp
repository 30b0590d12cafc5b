#pragma once

#include "base/journal.hpp"
#include "catalog/tables.hpp"
#include "scan/inventory.hpp"
#include "scan/memo.hpp"

namespace corpuscat {

// A catalog holds no time, so the stamps of its shards lie beside it, in `OUT.h5.stamps`.

/// A failure is only a warning: without the file, `--reuse` probes again.
void save_stamps(const std::string& catalog, const std::string& snapshot_id,
                 const Inventory& inventory, Journal& journal);

class CatalogMemo final : public Memo {
 public:
  /// It also takes the stamps of that snapshot under another name in the folder.
  CatalogMemo(const CatalogFile& catalog, Journal& journal);

  std::optional<Probed> recall(u64 stamp, DocumentStore& store) const override;

  /// The row of the shard that had this stamp.
  std::optional<u64> row_with(u64 stamp) const;
  const FileTable& files() const { return files_; }

  struct Record {
    u64 stamp = 0;
    u64 groups = 0;
    u32 longest = 0;
    // As in `ShardFacts`.
    u8 oddity = 0;
    u8 has_foreign_id = 0;
    u8 lacks_eod = 0;
    u8 label_column = 0;
  };

 private:
  FileTable files_;
  std::vector<Record> records_;
  std::vector<std::pair<u64, u64>> rows_;  ///< stamps with their files, sorted
};

}  // namespace corpuscat
