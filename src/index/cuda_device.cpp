#include "index/cuda_device.hpp"

#include <array>
#include <optional>

#include "base/text.hpp"
#include "cluster/collectives.hpp"
#include "cluster/nccl.hpp"

namespace corpuscat {
namespace {

// Buffers are managed memory, so that the host can take over a step that the card has no room for.
// Kernels run on the default stream, and Thrust waits for each. Copies have streams of their own.
class CudaDevice final : public Device {
 public:
  CudaDevice(const Communicator& comm, const std::string& name, u64 tile, bool use_nccl, int card,
             std::unique_ptr<Device> host)
      : Device(name, gpu::kernels(), tile), card_(card), host_(std::move(host)) {
    if (use_nccl) group_.emplace(comm);
  }

  ~CudaDevice() override {
    for (cudaStream_t stream : idle_streams_) cudaStreamDestroy(stream);
  }

  const Device& host() const override { return *host_; }
  bool is_host() const override { return false; }

  bool has_room(u64 bytes) const override {
    size_t free = 0;
    size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return bytes <= free / 2;
  }

  Allocation allocate(u64 bytes) const override {
    void* block = nullptr;
    check_cuda(cudaMallocManaged(&block, most(bytes, 1), cudaMemAttachGlobal), "cudaMallocManaged");
    Allocation allocation(block, [](void* managed) { cudaFree(managed); });
#if CUDART_VERSION >= 13000
    const cudaError_t moved =
        cudaMemPrefetchAsync(block, most(bytes, 1), {cudaMemLocationTypeDevice, card_}, 0, nullptr);
#else
    const cudaError_t moved = cudaMemPrefetchAsync(block, most(bytes, 1), card_, nullptr);
#endif
    // It only saves page faults, and some systems lack it. Thrust must not find its error.
    if (moved != cudaSuccess) cudaGetLastError();
    check_cuda(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
    return allocation;
  }

  Allocation pin(u64 bytes) const override {
    void* block = nullptr;
    check_cuda(cudaMallocHost(&block, most(bytes, 1)), "cudaMallocHost");
    return {block, [](void* pinned) { cudaFreeHost(pinned); }};
  }

  void copy(void* to, const void* from, u64 bytes) const override {
    if (bytes == 0) return;
    check_cuda(cudaSetDevice(card_), "cudaSetDevice");  // Each thread has its own current card.
    cudaStream_t stream = take_stream();
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
    check_cuda(cudaStreamSynchronize(stream), "a copy to or from the card");
    const std::lock_guard lock(mutex_);
    idle_streams_.push_back(stream);
  }

  void all_to_all_bytes(const Communicator& comm, const void* send, std::span<const u64> send_sizes,
                        void* receive, std::span<const u64> receive_sizes) const override {
    if (!group_) return comm.all_to_all_bytes(send, send_sizes, receive, receive_sizes);
    // Thrust's kernels run on the default stream, so this is ordered after them.
    group_->all_to_all_bytes(send, send_sizes, receive, receive_sizes, nullptr);
  }

 private:
  cudaStream_t take_stream() const {
    const std::lock_guard lock(mutex_);
    cudaStream_t stream = nullptr;
    if (idle_streams_.empty()) {
      // Any other kind of stream would wait for the default one.
      check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
                 "cudaStreamCreateWithFlags");
    } else {
      stream = idle_streams_.back();
      idle_streams_.pop_back();
    }
    return stream;
  }

  int card_;
  mutable std::mutex mutex_;
  mutable std::vector<cudaStream_t> idle_streams_;
  std::unique_ptr<Device> host_;
  std::optional<NcclGroup> group_;
};

struct Card {
  std::array<char, 16> uuid{};
  u64 free_bytes = 0;
  bool has_nccl = false;
};

}  // namespace

std::string cuda_problem() {
  int cards = 0;
  const cudaError_t status = cudaGetDeviceCount(&cards);
  if (status != cudaSuccess) return cudaGetErrorString(status);
  if (cards == 0) return "no card is visible";
  int major = 0;
  check_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0),
             "cudaDeviceGetAttribute");
  return major < 8 ? "the card is older than compute capability 8.0" : "";
}

std::string cuda_version() { return cat(CUDART_VERSION / 1000, ".", CUDART_VERSION % 1000 / 10); }

std::unique_ptr<Device> open_cuda_device(const Communicator& comm, std::unique_ptr<Device> host) {
  int count = 0;
  check_cuda(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  const int index = static_cast<int>(comm.local_rank()) % count;
  check_cuda(cudaSetDevice(index), "cudaSetDevice");
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  size_t free = 0;
  size_t total = 0;
  check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");

  Card mine{{}, free, comm.size() > 1 && NcclGroup::is_available()};
  std::ranges::copy(properties.uuid.bytes, mine.uuid.begin());
  std::vector<Card> cards = all_gather_one(comm, mine);
  std::ranges::sort(cards, {}, &Card::uuid);
  // NCCL refuses two ranks on one card. MPI then carries the arrays.
  const bool use_nccl = std::ranges::all_of(cards, &Card::has_nccl) &&
                        std::ranges::adjacent_find(cards, {}, &Card::uuid) == cards.end();
  const u64 room = std::ranges::min(cards, {}, &Card::free_bytes).free_bytes;
  const u64 tile = most(host->tile(), least(u64{1} << 24, room / 1024));
  return std::make_unique<CudaDevice>(comm, cat(properties.name, use_nccl ? " with NCCL" : ""),
                                      tile, use_nccl, index, std::move(host));
}

}  // namespace corpuscat
