// Does the work on the disk, so that draining the ring never waits for it.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace vramtap::collector {

// Once some work has thrown, the rest is dropped, and each method throws the same.
class DiskThread {
 public:
  // Waits only if minutes of a busy job's trace are queued already.
  void add(std::function<void()> work, size_t bytes);

  // A number for all the work so far.
  uint64_t ticket();
  bool has_done(uint64_t ticket);
  void wait_for(uint64_t ticket);

 private:
  struct Work {
    std::function<void()> run;
    size_t bytes;
  };
  void throw_if_failed() const;  // the caller holds the mutex
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Work> queue_;
  size_t queued_bytes_ = 0;
  uint64_t added_ = 0;
  uint64_t done_ = 0;
  std::exception_ptr error_;
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

}  // namespace vramtap::collector
