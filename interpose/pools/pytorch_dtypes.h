// PyTorch's dtypes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace vramtap::interpose {

struct Dtype {
  uint8_t number;  // c10::ScalarType, which is only ever added to
  uint8_t bytes;
  std::string_view name;
};
inline constexpr Dtype kDtypes[] = {{6, 4, "float32"},
                                    {15, 2, "bfloat16"},
                                    {5, 2, "float16"},
                                    {4, 8, "int64"},
                                    {11, 1, "bool"},
                                    {0, 1, "uint8"},
                                    {1, 1, "int8"},
                                    {2, 2, "int16"},
                                    {3, 4, "int32"},
                                    {7, 8, "float64"},
                                    {8, 4, "complex32"},
                                    {9, 8, "complex64"},
                                    {10, 16, "complex128"},
                                    {23, 1, "float8_e5m2"},
                                    {24, 1, "float8_e4m3fn"},
                                    {25, 1, "float8_e5m2fnuz"},
                                    {26, 1, "float8_e4m3fnuz"},
                                    {27, 2, "uint16"},
                                    {28, 4, "uint32"},
                                    {29, 8, "uint64"},
                                    {44, 1, "float8_e8m0fnu"},
                                    {45, 1, "float4_e2m1fn_x2"}};

// Null if it is not in the table.
inline const Dtype* find_dtype(uint8_t number) {
  const Dtype* found = std::ranges::find(kDtypes, number, &Dtype::number);
  return found != std::end(kDtypes) ? found : nullptr;
}

}  // namespace vramtap::interpose
