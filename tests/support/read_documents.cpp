// Prints the documents of a catalog's shards, as the streaming document reader gives them.
// Usage: read_documents CATALOG [EOD_ID [FAIL]]
// A shard's line is "shard PATH". Each document's line is "tokens" and its ids, or "bytes" and its
// bytes in hexadecimal. With FAIL, the visitor throws at the first document.
#include <future>
#include <iostream>

#include "formats/content_sample.hpp"
#include "formats/formats.hpp"
#include "scan/stored_shard.hpp"

namespace corpuscat {
namespace {

void print(std::string_view content, TokenType type) {
  std::string line = is_tokens(type) ? "tokens" : "bytes ";
  if (is_tokens(type)) {
    std::vector<i64> tokens;
    append_widened(content, type, tokens);
    for (const i64 token : tokens) line.append(" ").append(std::to_string(token));
  } else {
    constexpr std::string_view kDigits = "0123456789abcdef";
    for (const u8 byte : content) line.append({kDigits[byte / 16], kDigits[byte % 16]});
  }
  std::cout << line << '\n';
}

void fail(std::string_view /*content*/, TokenType /*type*/) {
  throw std::runtime_error("the visitor failed");
}

void run(const std::vector<std::string>& words) {
  const CatalogFile catalog(words.at(0));
  const FileTable files(catalog);
  ShardOptions general;
  if (words.size() > 1) general.eod_id = std::stoull(words[1]);
  for (u64 file = 0; file < files.size(); ++file) {
    const std::string path = files.full_path(file);
    std::cout << "shard " << path << '\n';
    // Each shard gets a thread that then ends, as the threads of the program do.
    std::async(std::launch::async, [&] {
      read_documents(open_shard(path, files.format_of(file), files.entry_of(file)),
                     stored_facts(files, file), stored_options(files, file, general),
                     words.size() > 2 ? fail : print);
    }).get();
  }
}

}  // namespace
}  // namespace corpuscat

int main(int count, char** words) try {
  corpuscat::run({words + 1, words + count});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
