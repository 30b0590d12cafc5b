#include "tokenizer/tokenizer.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "tokenizer/bpe/definition.hpp"
#include "tokenizer/bpe/encoder.hpp"
#include "tokenizer/package.hpp"

namespace corpuscat {

struct Tokenizer::State {
  TokenizerFile file;
  std::optional<bpe::Definition> native;
  std::string why_not_native;
  /// With our own engine, this has only the added tokens, and the model has the rest.
  Vocabulary tokens;
  std::vector<SpecialToken> special_tokens;
};

Tokenizer::Tokenizer(const std::string& path, std::string content, bool parses_special_tokens)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.file = {path, std::move(content), parses_special_tokens};
  auto read = bpe::read_definition(path, state.file.content, parses_special_tokens);
  if (auto* definition = std::get_if<bpe::Definition>(&read)) {
    state.tokens = std::move(definition->added_ids);
    state.special_tokens = std::move(definition->special_tokens);
    state.native.emplace(std::move(*definition));
  } else {
    state.why_not_native = std::get<bpe::NotCovered>(read).reason;
    PackageTokens tokens = ask_package_for_tokens(state.file);
    state.tokens = std::move(tokens.all);
    state.special_tokens = std::move(tokens.special);
  }
  std::ranges::sort(state.special_tokens, {}, &SpecialToken::id);
  if (vocab_size() == 0) throw DataError(path, "", "has no tokens");
}

Tokenizer::~Tokenizer() = default;

u64 Tokenizer::vocab_size() const {
  const auto& native = state_->native;
  return most(state_->tokens.id_limit(), native ? native->model.vocabulary().id_limit() : 0);
}

const std::vector<SpecialToken>& Tokenizer::special_tokens() const {
  return state_->special_tokens;
}

std::optional<u64> Tokenizer::id_of(std::string_view token) const {
  const auto& native = state_->native;
  const auto id = state_->tokens.find(token);
  return !id && native ? native->model.vocabulary().find(token) : id;
}

const std::string& Tokenizer::why_not_native() const { return state_->why_not_native; }

std::unique_ptr<Encoder> Tokenizer::encoder() const {
  const auto& native = state_->native;
  return native ? bpe::make_encoder(*native) : package_encoder();
}

std::unique_ptr<Encoder> Tokenizer::package_encoder() const {
  return make_package_encoder(state_->file, vocab_size());
}

}  // namespace corpuscat
