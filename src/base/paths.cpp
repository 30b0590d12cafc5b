#include "base/paths.hpp"

#include <filesystem>

#include "base/text.hpp"

namespace corpuscat {

std::string_view top_of(std::string_view path) {
  return is_remote(path) ? path.substr(0, path.find('/', 5)) : "/";
}

std::string join(std::string_view folder, std::string_view name) {
  std::string path;
  path.reserve(folder.size() + 1 + name.size());
  path = folder;
  if (!path.empty() && !name.empty() && path.back() != '/') path += '/';
  return path += name;
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path == top_of(path)) return {};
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
  const auto is_absolute = [](std::string_view text) {
    return text.starts_with('/') || is_remote(text);
  };
  std::string whole = is_absolute(path) ? std::string(path) : join(base, path);
  if (!is_absolute(whole)) whole = join(fs::current_path().string(), whole);
  const std::string_view top = top_of(whole);
  std::string result(top);
  for (const std::string_view part : split_at(below(whole, top), '/')) {
    if (part == "..") {
      std::error_code error;
      if (!is_remote(top) && fs::is_symlink(result, error)) {
        if (const fs::path target = fs::canonical(result, error); !error) result = target;
      }
      if (result != top) result = std::string(parent_of(result));
    } else if (part != ".") {
      result = join(result, part);
    }
  }
  return result;
}

}  // namespace corpuscat
