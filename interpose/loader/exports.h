// Finds what other libraries export by reading their symbol tables in memory. Unlike dlsym this
// sees libraries opened with RTLD_LOCAL, leaves dlerror alone, and does not wait for a dlopen whose
// constructors are running.
#pragma once

#include <atomic>
#include <initializer_list>

#include "interpose/loader/library.h"

namespace vramtap::interpose {

// The path by which this library was loaded.
const char* own_path();
bool is_own_address(const void* address);
// Unlike the other functions here, this one calls the loader and may wait for its lock.
bool is_loaded_before_us(const void* address);

// The first definition after this library, for a name that libc has. It calls no other library, so
// it works before libc, or a sanitizer that wraps libc, is ready.
void* find_next_in_startup_set(const char* name);

// The first definition in a library that was loaded after this one; null if there is none.
void* find_next(const char* name);

// The first definition anywhere but in this library.
void* find_anywhere(const char* name);

void* find_export(const Library& library, const char* name);

// Another library's definition of a symbol, cached until that library is unloaded. Instances must
// have static storage.
class Original {
 public:
  explicit constexpr Original(const char* name, void* (*search)(const char*) = find_next)
      : name_(name), search_(search) {}

  template <class Function = void>
  Function* get() {
    void* found = address_.load(std::memory_order_acquire);
    return reinterpret_cast<Function*>(found != nullptr ? found : find());
  }

  // Null unless get() has found it.
  [[nodiscard]] void* peek() const { return address_.load(std::memory_order_acquire); }

  static void forget_unloaded();

 private:
  [[gnu::cold, gnu::noinline]] void* find();

  const char* name_;
  void* (*search_)(const char*);
  std::atomic<void*> address_ = nullptr;
  std::atomic<bool> listed_ = false;
  Original* next_ = nullptr;
};

inline void find_all(std::initializer_list<Original*> originals) {
  for (Original* original : originals) {
    original->get();
  }
}

}  // namespace vramtap::interpose
