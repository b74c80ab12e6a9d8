// Turns each row of entry_points.def into an exported function and a row for the resolver.
#include <tuple>
#include <type_traits>

#include "interpose/null_device/driver/arrays.h"
#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/device_memory.h"
#include "interpose/null_device/driver/devices.h"
#include "interpose/null_device/driver/dispatch.h"
#include "interpose/null_device/driver/graphs.h"
#include "interpose/null_device/driver/host_memory.h"
#include "interpose/null_device/driver/kernels.h"
#include "interpose/null_device/driver/pointers.h"
#include "interpose/null_device/driver/pools.h"
#include "interpose/null_device/driver/resolver.h"
#include "interpose/null_device/driver/sharing.h"
#include "interpose/null_device/driver/streams.h"
#include "interpose/null_device/driver/virtual_memory.h"

namespace null_device {
namespace {

template <class Function>
struct Signature;

template <class... Types>
struct Signature<CUresult(Types...)> {
  using Parameters = std::tuple<Types...>;
};

template <class Function, size_t kIndex>
using Parameter = std::tuple_element_t<kIndex, typename Signature<Function>::Parameters>;

template <class Argument>
Argument in_per_thread_form(Argument argument) {
  if constexpr (std::is_same_v<Argument, CUstream>) {
    return argument == nullptr ? CU_STREAM_PER_THREAD : argument;
  }
  return argument;
}

template <auto kFunction>
struct Dispatch {
  std::string_view symbol;
  Needs needs;
  const void* caller;

  CUresult operator()(auto... arguments) const {
    const DriverCall call(symbol, needs, caller);
    if (call.status() != CUDA_SUCCESS) {
      return call.status();
    }
    return symbol.ends_with("_ptsz") ? kFunction(in_per_thread_form(arguments)...)
                                     : kFunction(arguments...);
  }
};

}  // namespace

#define PARAMETERS_0(function)
#define PARAMETERS_1(function) Parameter<decltype(function), 0> a
#define PARAMETERS_2(function) PARAMETERS_1(function), Parameter<decltype(function), 1> b
#define PARAMETERS_3(function) PARAMETERS_2(function), Parameter<decltype(function), 2> c
#define PARAMETERS_4(function) PARAMETERS_3(function), Parameter<decltype(function), 3> d
#define PARAMETERS_5(function) PARAMETERS_4(function), Parameter<decltype(function), 4> e
#define PARAMETERS_6(function) PARAMETERS_5(function), Parameter<decltype(function), 5> f
#define ARGUMENTS_0
#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, b
#define ARGUMENTS_3 a, b, c
#define ARGUMENTS_4 a, b, c, d
#define ARGUMENTS_5 a, b, c, d, e
#define ARGUMENTS_6 a, b, c, d, e, f

// The symbol is an assembler name, because cuda.h makes many old names macros for newer ones.
#define ENTRY(symbol, version, needs, function, count)                         \
  CUresult export_##symbol(PARAMETERS_##count(function)) asm(#symbol);         \
  CUresult export_##symbol(PARAMETERS_##count(function)) {                     \
    return Dispatch<function>{#symbol, Needs::needs,                           \
                              __builtin_return_address(0)}(ARGUMENTS_##count); \
  }
#include "interpose/null_device/driver/entry_points.def"
#undef ENTRY

std::span<const EntryPoint> entry_points() {
  static const EntryPoint kRows[] = {
#define ENTRY(symbol, version, needs, function, count) \
  {#symbol, version, reinterpret_cast<void*>(&export_##symbol)},
#include "interpose/null_device/driver/entry_points.def"
#undef ENTRY
  };
  return kRows;
}

}  // namespace null_device
