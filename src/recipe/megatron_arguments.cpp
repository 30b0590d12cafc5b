#include "recipe/megatron_arguments.hpp"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "recipe/settings.hpp"
#include "recipe/text_file.hpp"
#include "recipe/values.hpp"

namespace corpuscat {
namespace {

constexpr u64 kLongestFile = u64{256} << 20;

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

std::vector<std::string> words_of(const nlohmann::json& value, const Origin& origin) {
  if (value.is_string()) return words_of(value.get<std::string>());
  if (!value.is_array()) origin.fail("expected a string or a list of weights and prefixes");
  std::vector<std::string> words;
  for (const auto& item : value) {
    if (!item.is_string() && !item.is_number()) origin.fail("expected only weights and prefixes");
    words.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return words;
}

}  // namespace

std::vector<CorpusRecipe> parse_data_path(const std::vector<std::string>& words,
                                          const Origin& origin) {
  if (words.empty()) origin.fail("no prefix is named");
  bool weighted = words.size() % 2 == 0;
  for (size_t i = 0; i < words.size(); i += 2) weighted = weighted && as_number(words[i]);
  std::vector<CorpusRecipe> corpora;
  for (size_t i = weighted ? 1 : 0; i < words.size(); i += weighted ? 2 : 1) {
    CorpusRecipe& corpus = corpora.emplace_back();
    corpus.origin = {origin.path,
                     cat(origin.place, origin.place.empty() ? "" : ", ", "word ", i + 1)};
    corpus.sources.push_back(source_at(trim(words[i]), "", corpus.origin));
    try {
      if (weighted) corpus.sources[0].weight = parse_weight(words[i - 1]);
    } catch (const BadValue& error) {
      corpus.origin.fail(error.what());
    }
  }
  return corpora;
}

std::vector<CorpusRecipe> read_data_args(const std::string& path) {
  return parse_data_path(words_of(read_text_file(path, kLongestFile)), {path, ""});
}

std::vector<Mixture> read_per_split_data_args(const std::string& path) {
  nlohmann::json splits;
  try {
    splits = nlohmann::json::parse(read_text_file(path, kLongestFile));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw DataError(path, "", cat("not JSON: ", what.substr(what.find("] ") + 2)));
  }
  if (!splits.is_object())
    throw DataError(path, "", "expected an object with train, valid and test");
  std::vector<Mixture> mixtures;
  for (const auto& [name, value] : splits.items()) {
    const Origin origin{path, cat("key '", name, "'")};
    if (std::ranges::find(kSplitNames, name) == kSplitNames.end()) {
      origin.fail(cat("unknown split", suggestion(name, {kSplitNames.begin(), kSplitNames.end()})));
    }
    if (value.is_null()) continue;
    mixtures.push_back({name, {}, parse_data_path(words_of(value, origin), origin), {}});
  }
  return mixtures;
}

std::array<u64, 3> Schedule::samples() const {
  const u64 evaluations = train_samples / global_batch_size / eval_interval + 1;
  const u64 each = eval_iters * global_batch_size;
  if (train_samples > kMostSamples || each > kMostSamples / evaluations) {
    throw BadValue(
        cat("the schedule is past the limit of ", with_commas(kMostSamples), " samples"));
  }
  return {train_samples, evaluations * each, each};
}

}  // namespace corpuscat
