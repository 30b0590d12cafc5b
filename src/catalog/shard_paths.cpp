#include "catalog/shard_paths.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

ShardPaths::ShardPaths(const CatalogFile& catalog, const FileTable& files,
                       const std::vector<std::string>& roots)
    : catalog_(catalog), files_(files), roots_(roots_of(catalog, roots)) {}

std::string ShardPaths::operator()(u64 file) const {
  const std::string_view path = files_.path[file];
  const auto escapes = [](std::string_view part) {
    return part.empty() || part == ".." || part.find('\0') != part.npos;
  };
  if (files_.root[file] >= roots_.size() || std::ranges::any_of(split_at(path, '/'), escapes))
    catalog_.damaged(cat("file ", file), cat("the path '", path, "' leaves its root"));
  return join(roots_[files_.root[file]], path);
}

}  // namespace corpuscat
