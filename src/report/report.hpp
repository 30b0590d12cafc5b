#pragma once

#include "catalog/catalog_file.hpp"

namespace corpuscat {

/// Returns one HTML page about a catalog.
std::string report_page(const CatalogFile& catalog, u64 threads);

}  // namespace corpuscat
