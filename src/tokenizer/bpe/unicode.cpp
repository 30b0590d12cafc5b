#include "tokenizer/bpe/unicode.hpp"

#include <initializer_list>
#include <vector>

namespace corpuscat::bpe {
namespace {

std::vector<u8> unpack_unicode_table() {
  constexpr u32 kCodePoints = 0x110000;
  static constexpr std::initializer_list<u32> kRuns = {
#include "tokenizer/bpe/unicode_table.inc"
  };
  std::vector<u8> table;
  table.reserve(kCodePoints);
  u8 properties = 0;
  for (const u32 run : kRuns) {
    table.resize(run >> 8, properties);
    properties = static_cast<u8>(run);
  }
  table.resize(kCodePoints, properties);
  return table;
}

}  // namespace

Unicode::Unicode() {
  static const std::vector<u8> table = unpack_unicode_table();
  table_ = table.data();
}

}  // namespace corpuscat::bpe
