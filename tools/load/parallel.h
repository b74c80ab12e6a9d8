#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace vramtap::tools {

// Calls work(0) to work(count - 1) on several cores, and starts no more once one returns false.
inline void for_each_in_parallel(size_t count, const std::function<bool(size_t)>& work) {
  constexpr size_t kMostThreads = 8;  // each may hold a whole trace
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = 0; (index = next++) < count;) {
      if (!work(index)) {
        next = count;
      }
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads));
  std::ranges::generate(threads, [&] { return std::async(std::launch::async, take_turns); });
  std::ranges::for_each(threads, &std::future<void>::get);
}

}  // namespace vramtap::tools
