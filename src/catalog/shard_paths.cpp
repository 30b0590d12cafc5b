#include "catalog/shard_paths.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {

ShardPaths::ShardPaths(const CatalogFile& catalog, const FileTable& files,
                       const std::vector<std::string>& roots)
    : catalog_(catalog), files_(files) {
  if (!roots.empty() && roots.size() != files.roots.size())
    throw DataError(catalog.path(), "",
                    cat("it has ", counted(files.roots.size(), "root"), ", not ", roots.size()));
  for (u64 r = 0; r < files.roots.size(); ++r)
    roots_.push_back(absolute(roots.empty() ? files.roots[r] : roots[r]));
}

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
