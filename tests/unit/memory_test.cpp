#include "base/memory.hpp"

#include <gtest/gtest.h>

#include <cstdint>

namespace corpuscat {
namespace {

TEST(ReadBuffer, StartsOnACacheLineAtAnySize) {
  for (u64 count = 1; count <= u64{1} << 22; count = 2 * count + 1) {
    const Buffer<u32> buffer = read_buffer<u32>(count);
    EXPECT_EQ(buffer.size(), count);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 64, 0) << count;
  }
}

}  // namespace
}  // namespace corpuscat
