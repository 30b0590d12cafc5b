#include "device/async_writer.hpp"

namespace corpuscat {

AsyncDeviceWriter::AsyncDeviceWriter(const Device& device, u64 threads, u64 largest)
    : device_(device), slot_size_(std::clamp<u64>(largest / 8, 1, u64{1} << 19)) {
  if (device.is_host() || largest == 0) return;
  slots_ = 2 * ceil_div(largest, slot_size_);  // A whole tile can wait while the next is computed.
  device_slots_ = {device, slots_ * slot_size_};
  for (u64 slot = 0; slot < slots_; ++slot) free_.push_back(slot);
  threads = least(threads, slots_);
  pinned_ = device.pin(threads * slot_size_ * sizeof(u64));
  for (u64 t = 0; t < threads; ++t) {
    workers_.emplace_back([this, t](const std::stop_token& stop) {
      write_chunks(stop, static_cast<u64*>(pinned_.get()) + t * slot_size_);
    });
  }
}

void AsyncDeviceWriter::put(ArraySink& sink, u64 first, const u64* values, u64 count) {
  if (device_.is_host()) return sink.put(first, values, count);
  for (u64 at = 0; at < count; at += slot_size_) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !free_.empty(); });
    const Chunk chunk{free_.back(), &sink, first + at, least(slot_size_, count - at)};
    free_.pop_back();
    lock.unlock();
    device_.copy(&device_slots_[chunk.slot * slot_size_], values + at, chunk.count * sizeof(u64));
    lock.lock();
    waiting_.push_back(chunk);
    changed_.notify_all();
  }
}

void AsyncDeviceWriter::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return free_.size() == slots_; });
  if (failure_) std::rethrow_exception(failure_);
}

void AsyncDeviceWriter::write_chunks(const std::stop_token& stop, u64* pinned) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    const Chunk chunk = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      device_.copy(pinned, &device_slots_[chunk.slot * slot_size_], chunk.count * sizeof(u64));
      chunk.sink->put(chunk.first, pinned, chunk.count);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) failure_ = failure;
    free_.push_back(chunk.slot);
    changed_.notify_all();
  }
}

}  // namespace corpuscat
