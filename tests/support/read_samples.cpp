// Prints samples as the C++ reader gives them: a line of boundaries, then a line of tokens.
// Usage: read_samples CATALOG SPLIT map|read [CORPUS [ROOT [INDEX]]]
#include <corpuscat/catalog.hpp>
#include <iostream>

int main(int count, char** words) try {
  corpuscat::ReadOptions options{.map_shards = std::string(words[3]) == "map", .open_shards = 3};
  if (count > 5 && *words[5] != '\0') options.roots = {words[5]};
  corpuscat::Dataset dataset = corpuscat::Catalog(words[1], options)[words[2]];
  if (count > 4 && *words[4] != '\0') dataset = dataset.corpus(words[4]);
  const std::uint64_t first = count > 6 ? std::stoull(words[6]) : 0;
  for (std::uint64_t i = first; i < (count > 6 ? first + 1 : dataset.size()); ++i) {
    const corpuscat::Sample sample = dataset[i];
    for (const auto boundary : sample.boundaries) std::cout << boundary << ' ';
    std::cout << '\n';
    for (const auto token : sample.tokens) std::cout << token << ' ';
    for (const unsigned char byte : sample.bytes) std::cout << int{byte} << ' ';
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
