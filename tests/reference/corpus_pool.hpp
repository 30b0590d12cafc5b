#pragma once

#include <span>

#include "base/memory.hpp"

namespace corpuscat {

/// The documents of one corpus that a split may use, held on one rank.
struct CorpusPool {
  std::span<const u32> lengths;  ///< Every document of the corpus has a length here.
  Vector<u64> members;           ///< The numbers of the documents that the split may use, sorted.
  u64 tokens = 0;                ///< The sum of the members' lengths.
};

}  // namespace corpuscat
