// What the library needs from the kernel, without malloc, stdio or cancellation points.
#pragma once

#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "interpose/process/x86_64.h"

namespace vramtap::interpose {

// Zeroed pages, or null.
void* map_pages(size_t bytes);
void unmap_pages(void* pages, size_t bytes);

bool is_mapped(const void* address);

// Records whether descriptor 2 is open at startup. If it is not, a file that the job opens later
// may get that number, and must not be written to.
void note_stderr_at_start();
bool stderr_is_usable();
bool stderr_is_own_pipe();

// One line on stderr: "vramtap: " and the parts.
void warn(std::initializer_list<std::string_view> parts);

std::string_view describe_error(long negated_error);

class Descriptor {
 public:
  explicit Descriptor(long number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) {
      system_call(SYS_close, number_);
    }
  }

  static Descriptor open(const char* path);

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  // The descriptor, or the negated error.
  [[nodiscard]] long number() const { return number_; }

 private:
  long number_;
};

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { *address_ = value_; }

 private:
  // Naming errno is a call into libc, whose page the job has usually evicted.
  static inline constinit thread_local int* address_ = nullptr;
  int value_ = *(address_ != nullptr ? address_ : address_ = &errno);
};

// A lock for rare paths, such as the first use of a stack; a waiter polls with short sleeps. Its
// holder must never wait for the loader, the GIL or a pool's lock.
class SpinLock {
 public:
  void lock();
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_;
};

void sleep_briefly();

}  // namespace vramtap::interpose
