// Everything in the library that depends on the processor is here and in x86_64.S.
#pragma once

#include <cstdint>

#if !defined(__x86_64__)
#error "vramtap supports Linux on x86-64 only"
#endif

namespace vramtap::interpose {

inline constexpr uintptr_t kPageSize = 4096;

// A system call that sets no errno, is no cancellation point and cannot be interposed. Returns the
// result or the negated error.
template <class... Arguments>
[[gnu::always_inline]] inline long system_call(long number, Arguments... arguments) {
  const long words[6] = {(long)arguments...};  // each is a pointer or an integer
  register long r10 asm("r10") = words[3];
  register long r8 asm("r8") = words[4];
  register long r9 asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// The halves of the 128-bit product, combined by xor. GCC would pass them through memory.
inline uint64_t folded_product(uint64_t first, uint64_t second) {
  uint64_t high = 0;
  asm("mulq %2" : "+a"(first), "=d"(high) : "r"(second) : "cc");
  return first ^ high;
}

inline uint64_t cycle_count() { return __builtin_ia32_rdtsc(); }

// The registers that are needed to step from a frame to its caller.
struct Registers {
  uintptr_t pc;
  uintptr_t sp;
  uintptr_t fp;
};

// libunwind's numbers for them, and the prefix of its symbols for unwinding through accessors.
inline constexpr int kUnwindPc = 16;
inline constexpr int kUnwindSp = 7;
inline constexpr int kUnwindFp = 6;
#define VRAMTAP_UNWIND_PREFIX "_Ux86_64_"

// Exports `symbol` as a jump through the pointer variable `target`.
#define VRAMTAP_EXPORT_JUMP(symbol, target)  \
  asm(".pushsection .text\n"                 \
      ".globl " symbol                       \
      "\n"                                   \
      ".type " symbol ", @function\n" symbol \
      ":\n"                                  \
      "jmp *" target                         \
      "(%rip)\n"                             \
      ".size " symbol ", .-" symbol          \
      "\n"                                   \
      ".popsection")

extern "C" {
// The registers as they will be when this call returns.
void vramtap_caller_registers(Registers* registers);

// Calls body(argument). If an exception or a cancellation passes through, it calls
// vramtap_scope_unwound() on the way. C++ cleanups cannot do this: they would hand the host's
// unwinder state to the copy of libgcc that is linked into this library.
void vramtap_call_in_scope(void (*body)(void*), void* argument);
void vramtap_scope_unwound();

// Chooses the function that the exported dlsym jumps to with (handle, name, caller).
void* vramtap_route_dlsym(void* handle, const char* name, const void* caller);
}

}  // namespace vramtap::interpose
