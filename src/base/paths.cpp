#include "base/paths.hpp"

#include <filesystem>

#include "base/text.hpp"

namespace corpuscat {

std::string join(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !name.empty() && path.back() != '/') path += '/';
  return path += name;
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path == "/") return {};
  return path.substr(0, slash == 0 ? 1 : slash);
}

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

std::string_view below(std::string_view path, std::string_view folder) {
  path.remove_prefix(folder.size());
  if (path.starts_with('/')) path.remove_prefix(1);
  return path;
}

std::string absolute(std::string_view path, std::string_view base) {
  namespace fs = std::filesystem;
  std::string whole = path.starts_with('/') ? std::string(path) : join(base, path);
  if (!whole.starts_with('/')) whole = join(fs::current_path().string(), whole);
  std::string result = "/";
  for (const std::string_view part : split_at(whole, '/')) {
    if (part == "..") {
      std::error_code error;
      if (fs::is_symlink(result, error)) {
        if (const fs::path target = fs::canonical(result, error); !error) result = target;
      }
      if (result != "/") result = std::string(parent_of(result));
    } else if (part != ".") {
      result = join(result, part);
    }
  }
  return result;
}

}  // namespace corpuscat
