#pragma once

#include <span>

#include "base/types.hpp"

namespace corpuscat {

/// Receives the values of one output array. Any thread may put any range, and each element is put
/// once.
class ArraySink {
 public:
  virtual ~ArraySink() = default;

  /// Takes `count` unsigned values of `width` bytes each for the places from `first` on.
  virtual void put_values(u64 first, const void* values, u64 width, u64 count) = 0;

  template <class T>
  void put(u64 first, const T* values, u64 count) {
    put_values(first, values, sizeof(T), count);
  }
};

}  // namespace corpuscat
