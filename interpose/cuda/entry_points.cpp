// Turns each row of entry_points.def into an exported symbol, for programs that link to the driver,
// and a few wrappers, for those that look functions up.
#include "interpose/cuda/entry_points.h"

#include <cudaTypedefs.h>

#include <array>
#include <atomic>

#include "interpose/cuda/handlers.h"
#include "interpose/cuda/overhead.h"
#include "interpose/loader/exports.h"
#include "interpose/policy/policy.h"
#include "interpose/process/recording.h"
#include "interpose/process/system.h"
#include "interpose/uses/handlers.h"

namespace vramtap::interpose {
namespace {

// Old forms that differ from their successors in behaviour only. The header hides their types.
using PFN_cuDevicePrimaryCtxRelease_v7000 = PFN_cuDevicePrimaryCtxRelease_v11000;
using PFN_cuDevicePrimaryCtxReset_v7000 = PFN_cuDevicePrimaryCtxReset_v11000;
using PFN_cuCtxDestroy_v2000 = PFN_cuCtxDestroy_v4000;
using PFN_cuMemHostRegister_v4000 = PFN_cuMemHostRegister_v6050;
using PFN_cuIpcOpenMemHandle_v4010 = PFN_cuIpcOpenMemHandle_v11000;
// The same for a form that is newer than the oldest headers that can build this library.
using PFN_cuGraphAddNode_v13040 = PFN_cuGraphAddNode_v12030;
// Functions that those headers lack, or whose types they hide.
using PFN_cuMemcpyWithAttributesAsync_v13020 = CUresult (*)(CUdeviceptr, CUdeviceptr, size_t,
                                                            CUmemcpyAttributes*, CUstream);
using PFN_cuMemcpyWithAttributesAsync_v13020_ptsz = PFN_cuMemcpyWithAttributesAsync_v13020;
using PFN_cuMemcpy3DWithAttributesAsync_v13020 = CUresult (*)(CUDA_MEMCPY3D_BATCH_OP*,
                                                              unsigned long long, CUstream);
using PFN_cuMemcpy3DWithAttributesAsync_v13020_ptsz = PFN_cuMemcpy3DWithAttributesAsync_v13020;
using PFN_cuGraphInstantiate_v10000 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*,
                                                   size_t);
using PFN_cuGraphInstantiate_v11000 = PFN_cuGraphInstantiate_v10000;

// One name may be found in several libraries: the driver, a stub in front of it, or another
// interposer. Each gets its own wrapper. With a shared one, a stub that looks up its back end would
// find itself.
constexpr size_t kWrappers = 4;

// A hooked call made inside another is the same call passing down through a stub or interposer, so
// it is not recorded again.
constinit thread_local bool inside_driver = false;

// These handlers do nothing between two watched stretches.
constexpr bool is_only_watched(std::string_view handler) {
  return handler == "on_launch" || handler == "on_copy" || handler == "on_unread_work";
}

template <class Row, class Signature>
struct Hook;

template <class Row, class... Arguments>
struct Hook<Row, CUresult (*)(Arguments...)> {
  static inline constinit Original original{Row::kSymbol};
  static inline constinit std::atomic<void*> targets[kWrappers] = {};

  [[gnu::noinline]] static CUresult handle(void* real, Arguments... arguments) {
    if (real == nullptr) {
      return CUDA_ERROR_NOT_FOUND;
    }
    const auto function = reinterpret_cast<CUresult (*)(Arguments...)>(real);
    if (inside_driver) {
      return function(arguments...);
    }
    inside_driver = true;
    auto forward = [&] {
      return policy::is_on() ? Row::alter(function, arguments...) : function(arguments...);
    };
    Call call(forward, real, std::string_view(Row::kSymbol).ends_with("_ptsz"));
    Row::handler(call, arguments...);
    inside_driver = false;
    return call.finish();
  }

  static CUresult linked(Arguments... arguments) { return handle(original.get(), arguments...); }

  template <size_t Index>
  static CUresult looked_up(Arguments... arguments) {
    void* real = targets[Index].load(std::memory_order_acquire);
    if (Row::kIsOnlyWatched && skips_launches.load(std::memory_order_relaxed) && real != nullptr) {
      return reinterpret_cast<CUresult (*)(Arguments...)>(real)(arguments...);
    }
    return handle(real, arguments...);
  }

  static void* wrapper(size_t index) {
    constexpr std::array<CUresult (*)(Arguments...), kWrappers> kAll = {looked_up<0>, looked_up<1>,
                                                                        looked_up<2>, looked_up<3>};
    return reinterpret_cast<void*>(kAll[index]);
  }
};

// cuda.h defines most of these names as macros, so they may only be used with # and ##.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIRST(first, ...) first
#define ROW(symbol, name, version, handle, ...)                                                 \
  struct Row_##symbol {                                                                         \
    static constexpr const char* kSymbol = #symbol;                                             \
    static constexpr bool kIsOnlyWatched = is_only_watched(#handle);                            \
    static void handler(Call& call, auto... arguments) { handle(call, arguments...); }          \
    static CUresult alter(auto... all) {                                                        \
      return policy::FIRST(__VA_OPT__(__VA_ARGS__, ) as_is)(all...);                            \
    }                                                                                           \
  };                                                                                            \
  using Hook_##symbol = Hook<Row_##symbol, PFN_##name##_v##version>;                            \
  [[gnu::used]] constexpr auto linked_##symbol asm("linked_" #symbol) = &Hook_##symbol::linked; \
  VRAMTAP_EXPORT_JUMP(#symbol, "linked_" #symbol);
#include "interpose/cuda/entry_points.def"
#include "interpose/uses/entry_points.def"
#undef ROW
// NOLINTEND(bugprone-macro-parentheses)

constexpr int leading_number(std::string_view text) {
  int number = 0;
  for (size_t index = 0; index < text.size() && text[index] != '_'; ++index) {
    number = number * 10 + (text[index] - '0');
  }
  return number;
}

}  // namespace

struct EntryPoint {
  std::string_view symbol;
  std::string_view name;
  int since;
  Original* original;
  std::atomic<void*>* targets;
  void* (*wrapper)(size_t index);
  bool is_only_for_uses;

  [[nodiscard]] bool per_thread() const {
    return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
  }
};

namespace {

constexpr EntryPoint kEntryPoints[] = {
#define ROW(symbol, name, version, ...) \
  {#symbol,                             \
   #name,                               \
   leading_number(#version),            \
   &Hook_##symbol::original,            \
   Hook_##symbol::targets,              \
   Hook_##symbol::wrapper,              \
   IS_ONLY_FOR_USES},
#define IS_ONLY_FOR_USES false
#include "interpose/cuda/entry_points.def"
#undef IS_ONLY_FOR_USES
#define IS_ONLY_FOR_USES true
#include "interpose/uses/entry_points.def"
#undef IS_ONLY_FOR_USES
#undef ROW
};

}  // namespace

const EntryPoint* entry_point_for_symbol(std::string_view symbol) {
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.symbol == symbol) {
      return &entry;
    }
  }
  return nullptr;
}

const EntryPoint* entry_point_for_version(std::string_view name, int version, bool per_thread) {
  const EntryPoint* best = nullptr;
  // The last match wins: the rows of one name are in order of version, and a per-thread form
  // follows its ordinary form.
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.name == name && entry.since <= version && (per_thread || !entry.per_thread())) {
      best = &entry;
    }
  }
  return best;
}

int first_version_of(const EntryPoint& entry) { return entry.since; }

void* wrap(const EntryPoint& entry, void* real) {
  if (is_own_address(real) || (entry.is_only_for_uses && !settings().watches_uses)) {
    return real;
  }
  for (size_t index = 0; index < kWrappers; ++index) {
    void* target = nullptr;
    if (entry.targets[index].compare_exchange_strong(target, real) || target == real) {
      return entry.wrapper(index);
    }
  }
  return real;  // a fifth library is not wrapped; its calls are seen if it forwards them
}

void find_driver_functions() {
  for (const EntryPoint& entry : kEntryPoints) {
    entry.original->get();
  }
}

void forget_unloaded_drivers() {
  for (const EntryPoint& entry : kEntryPoints) {
    for (size_t index = 0; index < kWrappers; ++index) {
      void* target = entry.targets[index];
      if (target != nullptr && !is_mapped(target)) {
        entry.targets[index].compare_exchange_strong(target, nullptr);
      }
    }
  }
}

}  // namespace vramtap::interpose
