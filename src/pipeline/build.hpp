#pragma once

#include "catalog/writer.hpp"
#include "pipeline/file_arrays.hpp"
#include "plan/megatron.hpp"
#include "plan/parent.hpp"
#include "scan/scan.hpp"

namespace corpuscat {

struct Output {
  std::string path;     ///< empty if nothing is to be written
  bool durable = true;  ///< wait until the catalog is on disk
  u64 stripe = 0;       ///< as for `CatalogWriter`
};

/// What a build takes from earlier catalogs. Each part is optional.
struct Lineage {
  const CatalogFile* reused = nullptr;   ///< its probes stand for shards that have not changed
  const CatalogFile* rebuilt = nullptr;  ///< the result must be this snapshot
  const Parent* parent = nullptr;
  /// A continued run's corpora are those of Megatron order: one for each shard.
  bool has_megatron_sources = false;
};

/// A catalog in the making. Every member is collective.
class Build {
 public:
  /// Scans the data of a resolved recipe. Without a `device`, the catalog has the file table alone.
  /// With one, which is "auto", "cpu" or "cuda", the splits are planned too.
  Build(const Job& job, const Recipe& recipe, const std::optional<std::string>& device,
        const Output& output, const Lineage& lineage);

  const Inventory& inventory() const { return inventory_; }
  const std::vector<SplitPlan>& splits() const { return splits_; }
  u64 catalog_bytes() const { return writer_.planned_bytes(); }

  void write();

 private:
  void take_inventory();
  void plan_splits();
  void declare();
  std::string checkpoint() const;

  const Job& job_;
  const Recipe& recipe_;
  Output output_;
  Lineage lineage_;
  std::unique_ptr<Device> device_;
  CatalogWriter writer_;
  Inventory inventory_;
  std::optional<MegatronOrdering> megatron_;
  std::vector<SplitPlan> splits_;
  nlohmann::ordered_json manifest_;
  std::optional<FileArrays> files_;
  std::vector<std::vector<SegmentSinks>> sinks_;
};

}  // namespace corpuscat
