#include "recipe/text_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "storage/file.hpp"

namespace corpuscat {
namespace {

std::string read_bytes(const std::string& path, u64 limit) {
  std::string fetched;
  if (is_remote(path)) {
    const File object = File::open(path);
    fetched.resize(least(object.status().size, limit + 1));
    object.read(0, fetched.data(), fetched.size());
  }
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      is_remote(path) ? fmemopen(fetched.data(), fetched.size(), "r")
                      : std::fopen(path.c_str(), "rbe"),
      std::fclose);
  if (!file) throw DataError(path, "", cat("cannot open: ", system_reason(errno)));
  std::string bytes;
  std::error_code unknown;  // A pipe has no size.
  if (const u64 size = std::filesystem::file_size(path, unknown); size <= limit)
    bytes.reserve(size);
  std::array<char, 1 << 16> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    const std::string_view fresh(block.data(), count);
    bytes += fresh;
    if (fresh.find('\0') != std::string_view::npos) break;  // It may be a device with no end.
    if (bytes.size() > limit) {
      throw DataError(path, "", cat("longer than the limit of ", limit >> 20, " MiB"));
    }
  }
  if (std::ferror(file.get()) != 0)
    throw DataError(path, "", cat("cannot read: ", system_reason(errno)));
  return bytes;
}

}  // namespace

std::string read_text_file(const std::string& path, u64 limit) {
  std::string text = read_bytes(path, limit);
  const size_t zero = text.find('\0');
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  // A list may be huge, so its line ends are changed in place.
  size_t kept = least(text.size(), text.find('\r'));
  for (size_t i = kept; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[kept++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
  const auto invalid = utf8::find_invalid(text.begin(), text.end());
  if (invalid != text.end()) {
    throw DataError(path, cat("line ", 1 + std::count(text.begin(), invalid, '\n')),
                    "the text is not UTF-8; if it is UTF-16 or in a code page, save it as UTF-8");
  }
  if (zero != std::string::npos) {
    throw DataError(path, cat("byte ", zero),
                    "a zero byte: this is not a text file; if it is UTF-16, save it as UTF-8");
  }
  return text;
}

std::string base_of(const std::string& path) {
  std::error_code error;
  const bool is_pipe = std::filesystem::is_other(path, error) || is_within(path, "/dev");
  return is_pipe ? absolute(".") : std::string(parent_of(absolute(path)));
}

}  // namespace corpuscat
