#include "tokenize/batch_queue.hpp"

namespace corpuscat {

void BatchQueue::push(std::shared_ptr<QueuedBatch> batch) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(batch));
  changed_.notify_one();
}

void BatchQueue::help_until(Converter& converter, const std::function<bool()>& is_over) {
  std::unique_lock lock(mutex_);
  while (!is_over()) {
    if (waiting_.empty()) {
      changed_.wait(lock);
      continue;
    }
    const std::shared_ptr<QueuedBatch> queued = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    try {
      converter.convert(queued->batch);
    } catch (...) {
      queued->failure = std::current_exception();
    }
    lock.lock();
    queued->is_converted = true;
    changed_.notify_all();
  }
}

void BatchQueue::change(const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  action();
  changed_.notify_all();
}

}  // namespace corpuscat
