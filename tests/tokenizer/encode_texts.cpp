// Drives `Tokenizer` for the tests.
//
//   encode_texts targets                       lists the instruction sets of this machine
//   encode_texts describe FILE [TOKEN...]      prints what the file holds, as JSON
//   encode_texts encode FILE [OPTION...]       encodes standard input
//
// The options are --parse-special-tokens, --package, --time, and --target=NAME. Each text comes as
// a 64-bit size and its bytes. Each result is the 64-bit sizes of its refusal and of its ids, and
// then both.

#include <hwy/targets.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "tokenizer/tokenizer.hpp"

namespace corpuscat {
namespace {

using Arguments = std::vector<std::string>;

bool has(const Arguments& arguments, const std::string& option) {
  return std::ranges::count(arguments, option) > 0;
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void describe(const Tokenizer& tokenizer, std::span<const std::string> tokens) {
  nlohmann::json facts = {{"vocab_size", tokenizer.vocab_size()},
                          {"why_not_native", tokenizer.why_not_native()},
                          {"special_tokens", nlohmann::json::array()},
                          {"ids", nlohmann::json::array()}};
  for (const SpecialToken& token : tokenizer.special_tokens())
    facts["special_tokens"].push_back({token.id, token.text});
  for (const std::string& token : tokens) {
    const auto id = tokenizer.id_of(token);
    facts["ids"].push_back(id ? nlohmann::json(*id) : nlohmann::json());
  }
  std::cout << facts << "\n";
}

/// Reads about 1 MB of texts. Each has a block of its exact size, so ASan sees a read past its end.
std::vector<std::vector<char>> read_batch() {
  std::vector<std::vector<char>> texts;
  for (u64 total = 0, size = 0; total < 1'000'000 && std::fread(&size, 8, 1, stdin) == 1;) {
    std::vector<char>& text = texts.emplace_back(size);
    if (size > 0 && std::fread(text.data(), size, 1, stdin) != 1)
      throw DataError("standard input", "", "ends inside a text");
    total += size;
  }
  return texts;
}

template <class T>
void write_out(std::span<const T> values) {
  if (!values.empty()) std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

void encode(Encoder& encoder, bool is_timed) {
  double seconds = 0;
  u64 bytes = 0;
  while (true) {
    const auto batch = read_batch();
    if (batch.empty()) break;
    std::vector<std::string_view> texts;
    for (const auto& text : batch) bytes += texts.emplace_back(text.data(), text.size()).size();
    const double start = cpu_seconds();
    const auto results = encoder.encode(texts);
    seconds += cpu_seconds() - start;
    for (const Encoded& result : results) {
      write_out<u64>(std::array<u64, 2>{result.refusal.size(), result.ids.size_bytes()});
      write_out<char>(result.refusal);
      write_out(result.ids);
    }
    std::fflush(stdout);
  }
  if (is_timed) std::cerr << fixed(static_cast<double>(bytes) / seconds / 1e6, 0) << " MB/s\n";
}

void run(const Arguments& arguments) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    if (arguments.at(0) == "targets") std::cout << hwy::TargetName(target) << "\n";
    if (has(arguments, cat("--target=", hwy::TargetName(target))))
      hwy::SetSupportedTargetsForTest(target);
  }
  if (arguments.at(0) == "targets") return;

  std::string content = cat(std::ifstream(arguments.at(1)).rdbuf());
  const double start = cpu_seconds();
  const Tokenizer tokenizer(arguments[1], std::move(content),
                            has(arguments, "--parse-special-tokens"));
  if (arguments[0] == "describe") return describe(tokenizer, std::span(arguments).subspan(2));
  const auto encoder =
      has(arguments, "--package") ? tokenizer.package_encoder() : tokenizer.encoder();
  const bool is_timed = has(arguments, "--time");
  if (is_timed) std::cerr << fixed(1000 * (cpu_seconds() - start), 0) << " ms to load, ";
  encode(*encoder, is_timed);
}

}  // namespace
}  // namespace corpuscat

int main(int argc, char** argv) {
  try {
    corpuscat::run({argv + 1, argv + argc});
  } catch (const corpuscat::DataError& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
