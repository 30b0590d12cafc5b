#pragma once

#include "base/types.hpp"

namespace corpuscat {

/// A range of the tokens of one document. The document is numbered within its corpus.
struct Part {
  u64 document = 0;
  u32 start = 0;
  u32 length = 0;

  u64 end() const { return u64{start} + length; }
};

}  // namespace corpuscat
