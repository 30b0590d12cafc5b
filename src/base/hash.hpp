#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/types.hpp"

namespace corpuscat {

/// Returns the 64-bit XXH3 hash, with the seed 0.
u64 hash64(const void* data, u64 bytes);

/// Computes the XXH3 hash of everything that is added, end to end.
class Hasher {
 public:
  Hasher();
  ~Hasher();
  void add(const void* data, u64 bytes);
  void add(std::string_view text) { add(text.data(), text.size()); }
  void add(u64 value) { add(&value, sizeof value); }
  u64 digest64() const;
  std::string hex128() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace corpuscat
