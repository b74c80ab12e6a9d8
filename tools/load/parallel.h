#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace vramtap::tools {

inline size_t worker_count() {
  constexpr size_t kMostThreads = 8;  // each may hold a whole trace
  return std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads);
}

// Calls work(0) to work(count - 1) on several cores, and starts no more once one returns false.
inline void for_each_in_parallel(size_t count, const std::function<bool(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = 0; (index = next++) < count;) {
      if (!work(index)) {
        next = count;
      }
    }
  };
  std::vector<std::future<void>> threads(worker_count());
  std::ranges::generate(threads, [&] { return std::async(std::launch::async, take_turns); });
  std::ranges::for_each(threads, &std::future<void>::get);
}

// Results that are used in order, while the next few are being worked out.
template <class Result>
class WorkAhead {
 public:
  // start(0) to start(count - 1) are called in order, by next().
  WorkAhead(size_t count, std::function<std::future<Result>(size_t)> start)
      : count_(count), start_(std::move(start)) {}

  // Call it at most `count` times. It throws what the work threw.
  Result next() {
    while (started_ < count_ && pending_.size() <= workers_) {
      pending_.push_back(start_(started_++));
    }
    std::future<Result> first = std::move(pending_.front());
    pending_.pop_front();
    return first.get();
  }

 private:
  size_t count_;
  std::function<std::future<Result>(size_t)> start_;
  size_t workers_ = worker_count();
  size_t started_ = 0;
  std::deque<std::future<Result>> pending_;
};

}  // namespace vramtap::tools
