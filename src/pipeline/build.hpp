#pragma once

#include "lineage/lineage.hpp"
#include "pipeline/file_arrays.hpp"
#include "plan/megatron.hpp"
#include "scan/scan.hpp"
#include "writer/catalog_writer.hpp"

namespace corpuscat {

struct Output {
  std::string path;     ///< empty if nothing is to be written
  bool durable = true;  ///< wait until the catalog is on disk
  u64 stripe = 0;       ///< as for `CatalogWriter`
};

/// A catalog in the making. Every member is collective.
class Build {
 public:
  /// Scans the data of a resolved recipe. Without a `device`, the catalog has the file table alone.
  /// With one, which is "auto", "cpu" or "cuda", the splits are planned too.
  /// `recipe` becomes the one that the catalog stores; see `inherit`.
  Build(const Job& job, Recipe& recipe, const std::optional<std::string>& device,
        const Output& output, const Lineage& lineage);

  const Inventory& inventory() const { return inventory_; }
  const std::vector<SplitPlan>& splits() const { return splits_; }
  /// On rank 0 of a continued run, what it has changed. Otherwise null.
  nlohmann::ordered_json changes() const;
  /// Whether a hash of each document's shard and number decides its split.
  bool splits_by_position() const { return !megatron_ && !manifest_.contains("split_by"); }
  u64 catalog_bytes() const { return writer_.planned_bytes(); }

  void write();

 private:
  void take_inventory();
  void split_by_content();
  void plan_splits();
  void declare();
  std::string checkpoint() const;

  const Job& job_;
  Recipe& recipe_;
  Output output_;
  Lineage lineage_;
  std::unique_ptr<Device> device_;
  CatalogWriter writer_;
  Inventory inventory_;
  Inheritance inheritance_;
  std::optional<MegatronOrdering> megatron_;
  std::vector<SplitPlan> splits_;
  nlohmann::ordered_json manifest_;
  std::optional<FileArrays> files_;
  std::vector<std::vector<SegmentSinks>> sinks_;
};

}  // namespace corpuscat
