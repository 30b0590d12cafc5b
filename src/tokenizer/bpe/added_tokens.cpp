#include "tokenizer/bpe/added_tokens.hpp"

#include <algorithm>

namespace corpuscat::bpe {
namespace {

std::vector<BytePair> openings_of(std::span<const AddedToken> tokens) {
  constexpr u64 kMostOpenings = 16;
  std::vector<BytePair> openings;
  for (const AddedToken& token : tokens) {
    if (token.text.size() < 2) return {};
    const BytePair opening = {token.text[0], token.text[1]};
    if (std::ranges::count(openings, opening) == 0) openings.push_back(opening);
    if (openings.size() > kMostOpenings) return {};
  }
  return openings;
}

AddedTokenFinder::Match stripped_match(const AddedToken& token, const char* at,
                                       std::string_view text) {
  const char* end = at + token.text.size();
  while (token.strips_left && at != text.data() &&
         Unicode().is_space(character_at(previous_character(at)).code))
    at = previous_character(at);
  while (token.strips_right && end != text.data() + text.size() &&
         Unicode().is_space(character_at(end).code))
    end += character_at(end).size;
  return {at, end, token.id};
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  if (std::ranges::all_of(tokens_, &AddedToken::stays_text)) tokens_.clear();
  openings_ = openings_of(tokens_);
  roots_.fill(kNone);
  for (u32 index = 0; index < tokens_.size(); ++index) {
    const std::string_view text = tokens_[index].text;
    u32& root = roots_[static_cast<u8>(text[0])];
    if (root == kNone) {
      root = nodes_.size();
      nodes_.push_back({.byte = text[0]});
    }
    u32 node = root;
    for (const char byte : text.substr(1)) {
      if (child_of(node, byte) == kNone) {
        nodes_.push_back({.byte = byte, .next_sibling = nodes_[node].first_child});
        nodes_[node].first_child = nodes_.size() - 1;
      }
      node = child_of(node, byte);
    }
    nodes_[node].token = index;
  }
}

u32 AddedTokenFinder::child_of(u32 node, char byte) const {
  u32 child = nodes_[node].first_child;
  while (child != kNone && nodes_[child].byte != byte) child = nodes_[child].next_sibling;
  return child;
}

inline const AddedToken* AddedTokenFinder::longest_at(const char* at, const char* end) const {
  const AddedToken* longest = nullptr;
  for (u32 node = roots_[static_cast<u8>(*at)]; node != kNone; node = child_of(node, *at)) {
    if (nodes_[node].token != kNone) longest = &tokens_[nodes_[node].token];
    if (++at == end) break;
  }
  return longest;
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::find(std::string_view text) const {
  if (tokens_.empty()) return std::nullopt;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    if (!openings_.empty() && end - at > kWidestVector) at = skip_to_pair(openings_, at, end);
    const AddedToken* token = longest_at(at, end);
    if (token != nullptr && !token->stays_text) return stripped_match(*token, at, text);
    at += token == nullptr ? 1 : token->text.size();
  }
  return std::nullopt;
}

}  // namespace corpuscat::bpe
