#include "collector/disk_thread.h"

namespace vramtap::collector {

void DiskThread::throw_if_failed() const {
  if (error_) {
    std::rethrow_exception(error_);
  }
}

void DiskThread::add(std::function<void()> work, size_t bytes) {
  constexpr size_t kMostQueuedBytes = size_t{128} << 20;
  std::unique_lock hold(mutex_);
  changed_.wait(hold, [&] { return error_ || queued_bytes_ < kMostQueuedBytes; });
  throw_if_failed();
  queue_.push_back({std::move(work), bytes});
  queued_bytes_ += bytes;
  ++added_;
  changed_.notify_all();
}

uint64_t DiskThread::ticket() {
  const std::lock_guard hold(mutex_);
  throw_if_failed();
  return added_;
}

bool DiskThread::has_done(uint64_t ticket) {
  const std::lock_guard hold(mutex_);
  throw_if_failed();
  return done_ >= ticket;
}

void DiskThread::wait_for(uint64_t ticket) {
  std::unique_lock hold(mutex_);
  changed_.wait(hold, [&] { return error_ || done_ >= ticket; });
  throw_if_failed();
}

void DiskThread::work(const std::stop_token& stop) {
  std::unique_lock hold(mutex_);
  while (!error_ && changed_.wait(hold, stop, [&] { return !queue_.empty(); })) {
    const Work next = std::move(queue_.front());
    queue_.pop_front();
    hold.unlock();
    std::exception_ptr error;
    try {
      next.run();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    hold.lock();
    error_ = error;
    queued_bytes_ -= next.bytes;
    ++done_;
    changed_.notify_all();
  }
}

}  // namespace vramtap::collector
