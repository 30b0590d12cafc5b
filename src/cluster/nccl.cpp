#include "cluster/nccl.hpp"

#include <dlfcn.h>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include <exception>
#include <thread>

#include "base/text.hpp"
#include "cluster/collectives.hpp"

namespace corpuscat {
namespace {

// The part of NCCL 2's stable C interface that we call. Declared here because the CUDA Toolkit
// does not ship nccl.h.
struct UniqueId {
  char bytes[128];  // NOLINT(modernize-avoid-c-arrays)
};
constexpr int kSuccess = 0;
constexpr int kUint8 = 1;

#ifdef NCCL_VERSION_CODE
static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId) && kSuccess == ncclSuccess &&
              kUint8 == ncclUint8);
#endif

struct Library {
  void* handle = dlopen("libnccl.so.2", RTLD_NOW);

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle, name);
    if (function == nullptr) throw std::runtime_error(cat("libnccl.so.2 has no ", name));
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  void check(int status, const char* name) const {
    if (status == kSuccess) return;
    const auto reason = reinterpret_cast<const char* (*)(int)>(dlsym(handle, "ncclGetErrorString"));
    throw std::runtime_error(cat(name, " failed: ", reason(status)));
  }

  template <class... Arguments>
  void operator()(const char* name, Arguments... arguments) const {
    check(call(name, arguments...), name);
  }
};

const Library& nccl() {
  static const Library library;
  return library;
}

}  // namespace

void check_cuda(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cat(what, " failed: ", cudaGetErrorString(status)));
  }
}

bool NcclGroup::is_available() { return nccl().handle != nullptr; }

NcclGroup::NcclGroup(const Communicator& comm) {
  UniqueId id{};
  if (comm.is_root()) nccl()("ncclGetUniqueId", &id);
  id = broadcast(comm, id);
  nccl()("ncclCommInitRank", &group_, static_cast<int>(comm.size()), id,
         static_cast<int>(comm.rank()));
}

NcclGroup::~NcclGroup() {
  // A rank that is failing must not wait for peers that may never come.
  const char* name = std::uncaught_exceptions() > 0 ? "ncclCommAbort" : "ncclCommDestroy";
  if (void* function = dlsym(nccl().handle, name)) {
    reinterpret_cast<int (*)(ncclComm*)>(function)(group_);
  }
}

void NcclGroup::all_to_all_bytes(const void* send, std::span<const u64> send_sizes, void* receive,
                                 std::span<const u64> receive_sizes, cudaStream_t stream) const {
  const auto* from = static_cast<const char*>(send);
  auto* to = static_cast<char*>(receive);
  nccl()("ncclGroupStart");
  for (size_t peer = 0; peer < send_sizes.size(); ++peer) {
    const size_t out = send_sizes[peer];
    const size_t in = receive_sizes[peer];
    if (out != 0) nccl()("ncclSend", from, out, kUint8, static_cast<int>(peer), group_, stream);
    if (in != 0) nccl()("ncclRecv", to, in, kUint8, static_cast<int>(peer), group_, stream);
    from += out;
    to += in;
  }
  nccl()("ncclGroupEnd");
  // A network failure leaves the stream unfinished for ever, so poll for it beside the stream.
  cudaError_t state = cudaSuccess;
  while ((state = cudaStreamQuery(stream)) == cudaErrorNotReady) {
    int failure = kSuccess;
    nccl()("ncclCommGetAsyncError", group_, &failure);
    nccl().check(failure, "an NCCL transfer");
    std::this_thread::yield();
  }
  check_cuda(state, "an NCCL transfer");
}

}  // namespace corpuscat
