#include "formats/detail/wrong_type.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {

void refuse_wrong_type(const std::string& path, std::string_view start) {
  const std::string text = lower_case(trim(start.substr(0, 64)));
  const auto refuse_if = [&](std::initializer_list<std::string_view> marks, const char* cause) {
    for (const std::string_view mark : marks) {
      if (text.starts_with(mark)) throw DataError(path, "byte 0", cause);
    }
  };
  refuse_if({"version https://git-lfs"}, "a Git LFS pointer, not the data; run `git lfs pull`");
  refuse_if({"/annex/objects/"}, "a git-annex pointer, not the data; run `git annex get`");
  refuse_if({"<!doctype", "<html", "<?xml", "<error>"},
            "an HTML or XML page, not the data; a download may have failed");
  refuse_if({"pk\3\4\x14", "pk\3\4\x2d"}, "a zip archive, not what its name says; unpack it");
}

void refuse_wrong_type(const File& file) {
  std::string start(least(64, file.status().size), '\0');
  file.peek(0, start.data(), start.size());
  refuse_wrong_type(file.path(), start);
}

}  // namespace corpuscat
