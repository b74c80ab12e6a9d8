// PyTorch's dtypes.
#pragma once

#include <array>
#include <cstdint>

#include "interpose/stacks/scope.h"

namespace vramtap::interpose {

// By c10::ScalarType, which is only ever added to.
inline constexpr std::array<Dtype, 46> kDtypes = [] {
  std::array<Dtype, 46> all{};
  all[0] = {"uint8", 1};
  all[1] = {"int8", 1};
  all[2] = {"int16", 2};
  all[3] = {"int32", 4};
  all[4] = {"int64", 8};
  all[5] = {"float16", 2};
  all[6] = {"float32", 4};
  all[7] = {"float64", 8};
  all[8] = {"complex32", 4};
  all[9] = {"complex64", 8};
  all[10] = {"complex128", 16};
  all[11] = {"bool", 1};
  all[15] = {"bfloat16", 2};
  all[23] = {"float8_e5m2", 1};
  all[24] = {"float8_e4m3fn", 1};
  all[25] = {"float8_e5m2fnuz", 1};
  all[26] = {"float8_e4m3fnuz", 1};
  all[27] = {"uint16", 2};
  all[28] = {"uint32", 4};
  all[29] = {"uint64", 8};
  all[44] = {"float8_e8m0fnu", 1};
  all[45] = {"float4_e2m1fn_x2", 1};
  return all;
}();

// Null if it is not in the table.
inline const Dtype* find_dtype(uint8_t number) {
  return number < kDtypes.size() && kDtypes[number].bytes != 0 ? &kDtypes[number] : nullptr;
}

}  // namespace vramtap::interpose
