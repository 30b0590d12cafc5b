#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tokenizer/bpe/added_tokens.hpp"
#include "tokenizer/bpe/model.hpp"
#include "tokenizer/bpe/split.hpp"
#include "tokenizer/tokenizer.hpp"

namespace corpuscat::bpe {

/// The steps of a byte-level BPE tokenizer, in the order in which they apply.
struct Definition {
  AddedTokenFinder raw_tokens;
  bool applies_nfc = false;
  AddedTokenFinder normalized_tokens;
  Pattern pattern = Pattern::kGpt2;
  Model model;

  Vocabulary added_ids;  ///< This has all added tokens, whether or not the model has them too.
  std::vector<SpecialToken> special_tokens;
};

/// Says what in a file our engine does not cover, as `Tokenizer::why_not_native` does.
struct NotCovered {
  std::string reason;
};

/// Reads a `tokenizer.json`. Anything in it that is not known to be covered gives `NotCovered`, and
/// it is then for the package to say whether the file is valid. Throws DataError if the file is no
/// tokenizer at all, or if its ids are random.
std::variant<Definition, NotCovered> read_definition(const std::string& path,
                                                     const std::string& content,
                                                     bool parses_special_tokens);

}  // namespace corpuscat::bpe
