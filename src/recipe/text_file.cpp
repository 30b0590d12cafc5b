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
  const std::string bytes = read_bytes(path, limit);
  std::string text;
  text.reserve(bytes.size());
  for (size_t i = bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; i < bytes.size();
       ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (bytes[i + 1] != '\n') {
      text += '\n';
    }
  }
  const auto invalid = utf8::find_invalid(text.begin(), text.end());
  if (invalid != text.end()) {
    throw DataError(path, cat("line ", 1 + std::count(text.begin(), invalid, '\n')),
                    "the text is not UTF-8; if it is UTF-16 or in a code page, save it as UTF-8");
  }
  if (const size_t zero = bytes.find('\0'); zero != std::string::npos) {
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
