#include "base/machine.hpp"

#include <gtest/gtest.h>

#include <numeric>

namespace corpuscat {
namespace {

CpuLimits on_cpus(u32 first, u32 count, std::vector<CpuLimits::Quota> quotas = {}) {
  CpuLimits limits{std::vector<u32>(count), std::move(quotas)};
  std::iota(limits.cpus.begin(), limits.cpus.end(), first);
  return limits;
}

TEST(ShareOfCores, DividesASharedCpuset) {
  const CpuLimits job = on_cpus(16, 24);
  EXPECT_EQ(share_of_cores(job, {job, job, job}), 8);
  EXPECT_EQ(share_of_cores(job, std::vector(48, job)), 1);
}

TEST(ShareOfCores, LeavesBoundRanksTheirOwn) {
  const CpuLimits socket = on_cpus(0, 32);
  const CpuLimits other = on_cpus(32, 32);
  EXPECT_EQ(share_of_cores(socket, {socket, socket, other}), 16);
  EXPECT_EQ(share_of_cores(other, {socket, socket, other}), 32);
}

TEST(ShareOfCores, DividesAQuotaAmongTheRanksOfItsGroup) {
  const CpuLimits pod = on_cpus(0, 96, {{1, 8000}});
  const CpuLimits other_pod = on_cpus(0, 96, {{2, 8000}});
  EXPECT_EQ(share_of_cores(pod, {pod, pod}), 4);
  EXPECT_EQ(share_of_cores(pod, {pod, other_pod}), 8);
}

}  // namespace
}  // namespace corpuscat
