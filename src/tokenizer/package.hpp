#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tokenizer/tokenizer.hpp"
#include "tokenizer/vocabulary.hpp"

// Runs the `tokenizers` package in worker processes. Each function throws DataError if Python or
// the package is missing, or if the package rejects the file.
namespace corpuscat {

struct TokenizerFile {
  std::string path;
  std::string content;
  bool parses_special_tokens = false;
};

/// The tokens of a file, with the ids that the package gives them.
struct PackageTokens {
  Vocabulary all;
  std::vector<SpecialToken> special;
};

PackageTokens ask_package_for_tokens(const TokenizerFile& file);

/// The encoder throws DataError for an id that is not below `vocab_size`.
std::unique_ptr<Encoder> make_package_encoder(const TokenizerFile& file, u64 vocab_size);

}  // namespace corpuscat
