#pragma once

#include "base/types.hpp"

namespace corpuscat {

/// A range of the tokens of one document. The format calls it a *piece*.
struct Part {
  u64 document = 0;
  u32 start = 0;
  u32 length = 0;

  u64 end() const { return u64{start} + length; }
  /// Parts sort by document, and then by token.
  friend bool operator<(const Part& a, const Part& b) {
    return a.document != b.document ? a.document < b.document : a.start < b.start;
  }
};

}  // namespace corpuscat
