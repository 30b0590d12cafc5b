#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "cluster/communicator.hpp"

struct ncclComm;

namespace corpuscat {

/// The GPUs of a job, one for each rank. NCCL is loaded on first use, so CPU nodes do not need it.
class NcclGroup {
 public:
  /// Whether the library can be loaded.
  static bool is_available();

  /// Collective. Each rank has selected a card of its own.
  explicit NcclGroup(const Communicator& comm);
  NcclGroup(const NcclGroup&) = delete;
  NcclGroup& operator=(const NcclGroup&) = delete;
  ~NcclGroup();

  /// Collective. As `Communicator::all_to_all_bytes`, on device memory. Returns when it is done.
  void all_to_all_bytes(const void* send, std::span<const u64> send_sizes, void* receive,
                        std::span<const u64> receive_sizes, cudaStream_t stream) const;

 private:
  ncclComm* group_ = nullptr;
};

/// Throws if a CUDA call failed.
void check_cuda(cudaError_t status, const char* what);

}  // namespace corpuscat
