#pragma once

#include <memory>

#include "tokenizer/bpe/definition.hpp"
#include "tokenizer/tokenizer.hpp"

namespace corpuscat::bpe {

/// Returns an encoder of our own engine. `definition` must outlive it.
std::unique_ptr<Encoder> make_encoder(const Definition& definition);

}  // namespace corpuscat::bpe
