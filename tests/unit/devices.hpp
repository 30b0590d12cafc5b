#pragma once

#include "index/choose_device.hpp"
#include "index/simd.hpp"
#include "support/scenario.hpp"

namespace corpuscat::testing {

inline OpenDevice cpu_device(u64 tile = 1 << 16) {
  return
      [tile](const Job& /*job*/) { return std::make_unique<Device>("cpu", cpu::kernels(), tile); };
}

inline OpenDevice staged_device(u64 tile = 1 << 16) {
  return [tile](const Job& /*job*/) { return std::make_unique<StagedDevice>(tile); };
}

/// Calls `work(name)` with each instruction set of this machine in force.
template <class Work>
void with_each_instruction_set(const Work& work) {
  for (const std::string& name : simd::available()) {
    simd::force(name);
    work(simd::current());
  }
  simd::force(simd::available().front());
}

}  // namespace corpuscat::testing
