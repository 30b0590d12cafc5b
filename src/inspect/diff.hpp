#pragma once

#include "catalog/catalog_file.hpp"

namespace corpuscat {

/// Returns what `diff --json` prints.
nlohmann::ordered_json diff(const CatalogFile& before, const CatalogFile& after, u64 threads);

std::string diff_text(const nlohmann::ordered_json& facts);

}  // namespace corpuscat
