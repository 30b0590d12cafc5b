#include "recipe/data_list.hpp"

#include "base/text.hpp"
#include "recipe/text_file.hpp"
#include "recipe/values.hpp"

namespace corpuscat {
namespace {

constexpr u64 kLongestLine = u64{1} << 14;

/// A word that starts with a quote runs to the same quote. One that starts with '#' ends the line.
std::vector<std::string_view> list_words(std::string_view line) {
  std::vector<std::string_view> words;
  for (line = trim(line); !line.empty() && line[0] != '#'; line = trim(line)) {
    const bool quoted = line[0] == '"' || line[0] == '\'';
    const size_t end =
        quoted ? line.find(line[0], 1) : least(line.find_first_of(" \t"), line.size());
    if (end == std::string_view::npos) throw BadValue("a quote is not closed");
    words.push_back(quoted ? line.substr(1, end - 1) : line.substr(0, end));
    line.remove_prefix(end + (quoted ? 1 : 0));
    if (!line.empty() && line[0] != ' ' && line[0] != '\t') {
      throw BadValue("a space must follow a closing quote");
    }
  }
  return words;
}

CorpusRecipe corpus_of(const std::vector<std::string_view>& words, const std::string& base,
                       const Origin& origin) {
  constexpr const char* kForms =
      "a line is `prefix`, `weight prefix` or `weight prefix corpus`, and a path with spaces needs "
      "quotes";
  if (words.size() > 3) throw BadValue(cat(words.size(), " columns; ", kForms));
  if (words.size() > 1 && !as_number(words[0]) && !words[0].ends_with('%')) {
    throw BadValue(cat("the weight '", words[0], "' is not a number; ", kForms));
  }
  CorpusRecipe corpus;
  corpus.origin = origin;
  corpus.sources.push_back(source_at(words[words.size() == 1 ? 0 : 1], base, origin));
  if (words.size() > 1) corpus.sources[0].weight = parse_weight(words[0]);
  if (words.size() > 2) corpus.name = words[2];
  return corpus;
}

}  // namespace

std::vector<CorpusRecipe> read_data_list(const std::string& path) {
  const std::string text = read_text_file(path, kLongestList);
  const std::string base = base_of(path);
  std::vector<CorpusRecipe> corpora;
  std::vector<Fault> faults;
  u64 number = 0;
  for (const std::string_view line : split_at(text, '\n')) {
    const Origin origin{path, "line " + std::to_string(++number)};
    try {
      if (line.size() > kLongestLine) throw BadValue("longer than the limit of 16 KiB");
      const auto words = list_words(line);
      if (!words.empty()) corpora.push_back(corpus_of(words, base, origin));
    } catch (const BadValue& error) {
      faults.push_back(origin.fault(error.what()));
    } catch (const DataError& error) {
      faults.push_back(error.faults().front());
    }
  }
  throw_if_any(std::move(faults));
  if (corpora.empty()) throw DataError(path, "", "the list names no data");
  return corpora;
}

}  // namespace corpuscat
