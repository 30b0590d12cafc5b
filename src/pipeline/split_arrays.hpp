#pragma once

#include "catalog/writer.hpp"
#include "plan/split_plan.hpp"

namespace corpuscat {

/// The arrays of one split that have a value for each sample or position.
struct SplitSinks {
  ArraySink& corpus_index;
  ArraySink& corpus_sample;
  PackSinks packing;
  ArraySink& shuffle;
};

/// Declares a split's arrays, and adds it to the manifest.
SplitSinks declare_split(CatalogWriter& writer, const Inventory& inventory, const SplitPlan& plan,
                         nlohmann::ordered_json& manifest);

}  // namespace corpuscat
