#include "interpose/null_device/runtime/usage.h"

#include <map>
#include <mutex>

#include "interpose/null_device/facts.h"
#include "interpose/null_device/runtime/values.h"

namespace null_device {
namespace {

struct UsageState {
  std::mutex mutex;
  Usage usage{};
  std::map<const void*, cudaStream_t> shared_blocks;
  std::map<cudaStream_t, uint64_t> held_back;  // freed bytes, by the stream that they wait for
  uint64_t most_held_back = 0;
};
// Never destroyed: PyTorch frees blocks from exit handlers.
UsageState& followed = *new UsageState;

}  // namespace

Usage current_usage() {
  const std::lock_guard lock(followed.mutex);
  return followed.usage;
}

Usage end_step() {
  const std::lock_guard lock(followed.mutex);
  const Usage usage = followed.usage;
  followed.usage.step_peak = 0;
  return usage;
}

void on_block_taken(uint64_t bytes, uint64_t reserved) {
  const std::lock_guard lock(followed.mutex);
  Usage& usage = followed.usage;
  ++usage.allocations;
  usage.allocated += bytes;
  usage.allocated_peak = std::max(usage.allocated_peak, usage.allocated);
  usage.step_peak = std::max(usage.step_peak, usage.allocated);
  usage.reserved_peak = std::max(usage.reserved_peak, reserved);
}

void on_block_freed(const void* address, uint64_t bytes) {
  forget_values(address, bytes);
  const std::lock_guard lock(followed.mutex);
  followed.usage.allocated -= bytes;
  const auto shared = followed.shared_blocks.extract(address);
  if (shared.empty()) {
    return;
  }
  followed.held_back[shared.mapped()] += bytes;
  uint64_t total = 0;
  for (const auto& [stream, waiting] : followed.held_back) {
    total += waiting;
  }
  if (total > followed.most_held_back) {
    followed.most_held_back = total + total / 16;  // so that a steady rise makes few facts
    note_estimate("blocks that wait for another stream", DryScope::kCache, 0,
                  followed.most_held_back);
  }
}

void on_block_shared(const void* address, cudaStream_t stream) {
  const std::lock_guard lock(followed.mutex);
  followed.shared_blocks[address] = stream;
}

void on_stream_waits_for(cudaStream_t waiter, cudaStream_t other) {
  const std::lock_guard lock(followed.mutex);
  if (const auto waiting = followed.held_back.extract(other)) {
    followed.held_back[waiter] += waiting.mapped();
  }
}

void on_stream_finished(cudaStream_t stream) {
  const std::lock_guard lock(followed.mutex);
  followed.held_back.erase(stream);
}

void on_device_finished() {
  const std::lock_guard lock(followed.mutex);
  followed.held_back.clear();
}

}  // namespace null_device
