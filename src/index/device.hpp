#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "base/memory.hpp"
#include "cluster/communicator.hpp"
#include "index/kernels.hpp"

namespace corpuscat {

/// Where kernels run, and the memory that they can reach. This base class is the host.
class Device {
 public:
  /// `tile` is how many elements to work on at a time. It must be the same on every rank.
  Device(std::string name, const Kernels& kernels, u64 tile)
      : name_(std::move(name)), kernels_(kernels), tile_(tile) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  const Kernels& kernels() const { return kernels_; }
  u64 tile() const { return tile_; }

  /// The device for work that suits this one badly. It can reach what this one allocates.
  virtual const Device& host() const { return *this; }
  /// Whether kernels can reach all host memory, and not just what `allocate` gives.
  virtual bool is_host() const { return true; }
  /// Whether an array of this size should be kept on the device.
  virtual bool has_room(u64 /*bytes*/) const { return true; }
  /// Memory that both the host and the kernels can reach.
  virtual Allocation allocate(u64 bytes) const { return allocate_pages(bytes); }

  /// Collective. As `Communicator::all_to_all_bytes`, for memory from `allocate`.
  virtual void all_to_all_bytes(const Communicator& comm, const void* send,
                                std::span<const u64> send_sizes, void* receive,
                                std::span<const u64> receive_sizes) const {
    comm.all_to_all_bytes(send, send_sizes, receive, receive_sizes);
  }

 private:
  std::string name_;
  const Kernels& kernels_;
  u64 tile_;
};

/// Brings host arrays within a device's reach. On the host it copies nothing.
template <class T>
class Staging {
 public:
  explicit Staging(const Device& device) : device_(device) {}

  /// Valid until the next call.
  const T* in(std::span<const T> values) {
    if (device_.is_host()) return values.data();
    copy_.fit(device_, values.size());
    std::ranges::copy(values, copy_.data());
    return copy_.data();
  }

  /// Lets `kernel(pointer)` fill `values`.
  template <class Kernel>
  void out(std::span<T> values, Kernel&& kernel) {
    if (device_.is_host()) return kernel(values.data());
    copy_.fit(device_, values.size());
    kernel(copy_.data());
    std::copy_n(copy_.data(), values.size(), values.data());
  }

 private:
  const Device& device_;
  Buffer<T> copy_;
};

}  // namespace corpuscat
