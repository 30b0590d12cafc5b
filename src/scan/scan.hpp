#pragma once

#include <functional>

#include "catalog/tables.hpp"
#include "cluster/job.hpp"
#include "scan/inventory.hpp"
#include "scan/stamps.hpp"

namespace corpuscat {

/// What a scan takes from earlier runs. Each part is optional.
struct ScanOptions {
  const CatalogMemo* memo = nullptr;
  std::string checkpoint;  ///< the folder of a `Checkpoint`
  /// Takes just these shards, and fails if one is missing or has changed.
  const FileTable* pinned = nullptr;
  /// Collective. Changes the tables before the documents are put in order. It may add retired rows
  /// of `parent`.
  std::function<void(Inventory&)> arrange;
  const FileTable* parent = nullptr;
};

/// Collective. Finds and probes all shards of a resolved recipe, which must outlive the result.
/// Throws DataError on every rank, with every bad shard and folder.
Inventory scan(const Job& job, const Recipe& recipe, const ScanOptions& options);

}  // namespace corpuscat
