#include "recipe/text_file.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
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
    if (bytes.empty() && (fresh.starts_with("\xff\xfe") || fresh.starts_with("\xfe\xff"))) {
      throw DataError(path, "byte 0", "the file is UTF-16; save it as UTF-8");
    }
    if (const size_t zero = fresh.find('\0'); zero != std::string_view::npos) {
      throw DataError(path, cat("byte ", bytes.size() + zero),
                      "a zero byte: this is not a text file");
    }
    bytes += fresh;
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
  for (size_t i = bytes.starts_with("\xef\xbb\xbf") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (bytes[i + 1] != '\n') {
      text += '\n';
    }
  }
  u64 number = 0;
  for (const std::string_view line : split_at(text, '\n')) {
    ++number;
    if (!is_utf8(line)) throw DataError(path, cat("line ", number), "the text is not UTF-8");
  }
  return text;
}

std::string base_of(const std::string& path) {
  std::error_code error;
  const bool is_pipe = std::filesystem::is_other(path, error) || is_within(path, "/dev");
  return is_pipe ? absolute(".") : std::string(parent_of(absolute(path)));
}

}  // namespace corpuscat
