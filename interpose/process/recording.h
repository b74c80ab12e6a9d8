// This process's ring, and the collector at its other end.
#pragma once

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "proto/ring/writer.h"

namespace vramtap::interpose {

class Recording {
 public:
  // The recording of this process, or null if there is none (yet).
  static Recording* current();

  // The same, but the first call makes the ring and starts the collector. If that fails it says so,
  // once, and the job runs untraced.
  static Recording* start();

  // Stamps the event with time and thread, and publishes it.
  void push(const Event& event);

  // Publishes a definition under a new id. Returns 0 if it was lost.
  uint32_t define(ring::Definition type, std::initializer_list<ring::Bytes> parts);
  [[gnu::noinline]] bool define_as(ring::Definition type, uint32_t id,
                                   std::initializer_list<ring::Bytes> parts);

  // Each defines its pool or note once in a process.
  void define_pool(PoolId pool, std::string_view name, ring::PoolHead head);
  [[gnu::cold, gnu::noinline]] void note(std::string_view sentence);

  uint32_t thread_id() const;
  [[nodiscard]] ring::Header& header() const { return *header_; }
  [[nodiscard]] int pid() const { return pid_; }

 private:
  enum class State : uint8_t { kNotStarted = 0, kStarting, kRunning, kOff };

  bool launch();

  // All zeros in a forked child.
  std::atomic<State> state_;
  ring::Header* header_;
  uint64_t slot_count_;
  int pid_;
  std::atomic<uint32_t> last_id_;
  std::atomic<bool> pools_defined_[256];
  std::atomic<const char*> notes_given_[16];
};

// While this is set, launches go straight to the driver. Between two launches a framework leaves no
// cache warm, so even a look at the ring would cost a launch-bound step over 1%. The next event
// after the collector has asked for uses clears it.
inline constinit std::atomic<bool> skips_launches = false;

inline ring::Bytes text_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace vramtap::interpose
