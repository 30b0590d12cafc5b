#include "index/outbox.hpp"

namespace corpuscat {

Outbox::Outbox(const Device& device, u64 threads, u64 largest)
    : device_(device), slot_size_(std::clamp<u64>(largest / 8, 1, u64{1} << 19)) {
  if (device.is_host() || largest == 0) return;
  slots_ = 2 * ceil_div(largest, slot_size_);  // A whole tile can wait while the next is computed.
  parked_ = {device, slots_ * slot_size_};
  for (u64 slot = 0; slot < slots_; ++slot) free_.push_back(slot);
  threads = least(threads, slots_);
  pinned_ = device.pin(threads * slot_size_ * sizeof(u64));
  for (u64 t = 0; t < threads; ++t) {
    couriers_.emplace_back([this, t](const std::stop_token& stop) {
      deliver(stop, static_cast<u64*>(pinned_.get()) + t * slot_size_);
    });
  }
}

void Outbox::put(ArraySink& sink, u64 first, const u64* values, u64 count) {
  if (device_.is_host()) return sink.put(first, values, count);
  for (u64 at = 0; at < count; at += slot_size_) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !free_.empty(); });
    const Parcel parcel{free_.back(), &sink, first + at, least(slot_size_, count - at)};
    free_.pop_back();
    lock.unlock();
    device_.copy(&parked_[parcel.slot * slot_size_], values + at, parcel.count * sizeof(u64));
    lock.lock();
    waiting_.push_back(parcel);
    changed_.notify_all();
  }
}

void Outbox::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return free_.size() == slots_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Outbox::deliver(const std::stop_token& stop, u64* pinned) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    const Parcel parcel = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      device_.copy(pinned, &parked_[parcel.slot * slot_size_], parcel.count * sizeof(u64));
      parcel.sink->put(parcel.first, pinned, parcel.count);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) failure_ = failure;
    free_.push_back(parcel.slot);
    changed_.notify_all();
  }
}

}  // namespace corpuscat
