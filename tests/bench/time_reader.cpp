// Times the C++ reader, and then memcpy of the same bytes from the same mapped places.
// Usage: time_reader CATALOG SAMPLES. Prints both times in seconds.
#include <chrono>
#include <corpuscat/catalog.hpp>
#include <cstring>
#include <deque>
#include <iostream>

#include "catalog/pieces.hpp"

namespace corpuscat {
namespace {

template <class Work>
double best_seconds(const Work& work) {
  double best = 1e9;
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void run(const std::string& path, u64 count) {
  const Dataset train = Catalog(path)["train"];
  Sample sample;
  std::cout << best_seconds([&] {
    for (u64 i = 0; i < count; ++i) train.read(i, sample);
  }) << "\n";

  const CatalogFile catalog(path);
  const FileTable files(catalog);
  const SplitTable split = split_table(catalog, "train");
  std::deque<Mapping> shards;
  for (u64 f = 0; f < files.size(); ++f) shards.emplace_back(File::open(files.full_path(f)));
  std::vector<std::string_view> places;
  std::vector<Piece> pieces;
  for (u64 i = 0; i < count; ++i) {
    find_pieces(catalog, files, split, split.corpus_index[i], split.corpus_sample[i], 1, pieces);
    for (const Piece& piece : pieces)
      places.push_back(shards[piece.file].bytes().substr(piece.bytes.begin, piece.bytes.size()));
  }
  std::cout << best_seconds([&] {
    for (const std::string_view place : places)
      std::memcpy(sample.tokens.data(), place.data(), place.size());
  }) << "\n";
}

}  // namespace
}  // namespace corpuscat

int main(int /*count*/, char** words) { corpuscat::run(words[1], std::stoull(words[2])); }
