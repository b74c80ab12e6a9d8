// Whether launches and copies are being watched, and how their addresses reach the collector.
#pragma once

#include <array>

#include "interpose/process/recording.h"

namespace vramtap::interpose {

// The recording, if the collector wants uses now; otherwise null. It publishes each change of that.
Recording* watching();

// For a driver that cannot describe a kernel's arguments.
void stop_watching_for_good();

// For work that may use any block.
void publish_unseen_use();

// The addresses that the driver has ever given out, roughly.
class KnownAddresses {
 public:
  static void add(uint64_t address, uint64_t size);

  KnownAddresses();
  [[nodiscard]] bool may_have(uint64_t word) const;
  // A kExposed for all of them.
  [[nodiscard]] Event all_exposed() const {
    return {.address = start_, .size = size_, .kind = Kind::kExposed};
  }

 private:
  uint64_t start_;
  uint64_t size_;
};

// Publishes the words of one launch or copy that could be addresses.
class ArgumentWords {
 public:
  explicit ArgumentWords(Recording& recording, uint8_t flags = 0)
      : recording_(recording), flags_(flags) {}
  ArgumentWords(const ArgumentWords&) = delete;
  ArgumentWords& operator=(const ArgumentWords&) = delete;
  ~ArgumentWords() { flush(); }

  void add(uint64_t word);
  // Adds each eight bytes from the start.
  void add(const void* bytes, size_t size);

 private:
  void flush();

  Recording& recording_;
  uint8_t flags_;
  KnownAddresses known_;
  StackId stack_ = StackId::kNone;
  std::array<uint64_t, 4> words_{};
  size_t count_ = 0;
};

// Publishes the addresses among these bytes as exposed, whether or not launches are being watched.
// Returns whether there were any.
bool expose_addresses_in(Recording& recording, const void* bytes, size_t size);

}  // namespace vramtap::interpose
