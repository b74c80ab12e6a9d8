// CUDA arrays. The driver does not say how large an ordinary array is, so it counts as its texels;
// the padding of its layout shows as overhead. Its handle stands for its address.
#include "interpose/cuda/arrays.h"

#include <algorithm>

#include "interpose/cuda/handlers.h"
#include "interpose/cuda/observation.h"

namespace vramtap::interpose {
namespace {

struct FormatRange {
  CUarray_format first;
  CUarray_format last;
  uint64_t bits;    // for one channel of one texel; for a compressed format, for a whole texel
  bool compressed;  // in blocks of 4 × 4 texels
};

constexpr FormatRange kFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT8, 8, false},
    {CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_UNSIGNED_INT16, 16, false},
    {CU_AD_FORMAT_UNSIGNED_INT32, CU_AD_FORMAT_UNSIGNED_INT32, 32, false},
    {CU_AD_FORMAT_SIGNED_INT8, CU_AD_FORMAT_SIGNED_INT8, 8, false},
    {CU_AD_FORMAT_SIGNED_INT16, CU_AD_FORMAT_SIGNED_INT16, 16, false},
    {CU_AD_FORMAT_SIGNED_INT32, CU_AD_FORMAT_SIGNED_INT32, 32, false},
    {CU_AD_FORMAT_HALF, CU_AD_FORMAT_HALF, 16, false},
    {CU_AD_FORMAT_FLOAT, CU_AD_FORMAT_FLOAT, 32, false},
    {CU_AD_FORMAT_UNORM_INT8X1, CU_AD_FORMAT_UNORM_INT8X4, 8, false},
    {CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X4, 16, false},
    {CU_AD_FORMAT_SNORM_INT8X1, CU_AD_FORMAT_SNORM_INT8X4, 8, false},
    {CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X4, 16, false},
    {CU_AD_FORMAT_UNORM_INT_101010_2, CU_AD_FORMAT_UNORM_INT_101010_2, 8, false},
    {CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC1_UNORM_SRGB, 4, true},
    {CU_AD_FORMAT_BC2_UNORM, CU_AD_FORMAT_BC3_UNORM_SRGB, 8, true},
    {CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM, 4, true},
    {CU_AD_FORMAT_BC5_UNORM, CU_AD_FORMAT_BC7_UNORM_SRGB, 8, true},
};

template <class Handle, class Size>
void observe_array(Call& call, const Handle* out, Size size) {
  observe_allocation(call, [&](bool succeeded) {
    // The descriptor is safe to read only if the driver has read it, which it has if it tried to
    // allocate.
    const bool readable = succeeded || call.result() == CUDA_ERROR_OUT_OF_MEMORY;
    return Event{.address = succeeded && out != nullptr ? reinterpret_cast<uintptr_t>(*out) : 0,
                 .size = readable ? size() : 0};
  });
}

}  // namespace

uint64_t bytes_of_array(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  const auto* format = std::ranges::find_if(kFormats, [&](const FormatRange& row) {
    return row.first <= shape.Format && shape.Format <= row.last;
  });
  if (format == std::end(kFormats) ||
      (shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) {
    return 0;
  }
  const bool depth_is_layers = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const uint64_t block = format->compressed ? 4 : 1;
  const uint64_t bits = format->bits * (format->compressed ? 1 : shape.NumChannels);
  const auto in_blocks = [&](uint64_t texels) {
    return (std::max<uint64_t>(texels, 1) + block - 1) / block * block;
  };

  uint64_t bytes = 0;
  uint64_t width = shape.Width;
  uint64_t height = shape.Height;
  uint64_t depth = shape.Depth;
  for (unsigned level = 0; level < std::max(levels, 1U); ++level) {
    bytes += in_blocks(width) * in_blocks(height) * std::max<uint64_t>(depth, 1) * bits / 8;
    width /= 2;
    height /= 2;
    depth /= depth_is_layers ? 1 : 2;
    if (width == 0 && height == 0 && (depth == 0 || depth_is_layers)) {
      break;
    }
  }
  return bytes;
}

void on_array_create(Call& call, CUarray* out, const CUDA_ARRAY_DESCRIPTOR* shape) {
  observe_array(call, out, [&] { return shape != nullptr ? bytes_of_array(*shape) : 0; });
}

void on_array_create(Call& call, CUarray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  observe_array(call, out, [&] { return shape != nullptr ? bytes_of_array(*shape, 1) : 0; });
}

void on_mipmap_create(Call& call, CUmipmappedArray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels) {
  observe_array(call, out, [&] { return shape != nullptr ? bytes_of_array(*shape, levels) : 0; });
}

}  // namespace vramtap::interpose
