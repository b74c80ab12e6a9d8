#include "interpose/null_device/driver/arrays.h"

#include <algorithm>

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

constexpr size_t kMaxExtent = size_t{1} << 17;

// 0 for a format that is not known here.
uint64_t channel_size(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      return 0;
  }
}

bool valid(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const bool channels = shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4;
  return channels && channel_size(shape.Format) != 0 && shape.Width != 0 &&
         std::max({shape.Width, shape.Height, shape.Depth}) <= kMaxExtent;
}

uint64_t size_of(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  const bool layered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const auto extent = [](size_t full, unsigned level) {
    return std::max<size_t>(full >> level, 1);
  };
  uint64_t elements = 0;
  for (unsigned level = 0; level < std::max(levels, 1U); ++level) {
    const uint64_t here = extent(shape.Width, level) * extent(shape.Height, level) *
                          extent(shape.Depth, layered ? 0 : level);
    elements += here;
    if (here == extent(layered ? shape.Depth : 1, 0)) {
      break;
    }
  }
  return elements * shape.NumChannels * channel_size(shape.Format);
}

template <class Handle>
CUresult create(Handles<Handle, Array>& table, Handle* out, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                unsigned levels) {
  if (out == nullptr || shape == nullptr || !valid(*shape)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool deferred = (shape->Flags & CUDA_ARRAY3D_DEFERRED_MAPPING) != 0;
  const bool backed = !deferred && (shape->Flags & CUDA_ARRAY3D_SPARSE) == 0;
  Array array{current_context(), size_of(*shape, levels), deferred, Charge(current_device())};
  if (backed && !array.charge.resize(array.size)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return write_result(out, table.add(std::move(array)));
}

CUresult requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, const std::shared_ptr<Array>& array,
                      CUdevice device) {
  if (!array || !array->deferred || !valid_device(device)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return write_result(out, {.size = array->size, .alignment = 65536});
}

}  // namespace

CUresult array_create(CUarray* out, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width,  shape->Height,      0,
                                     shape->Format, shape->NumChannels, 0};
  return array_create_3d(out, &flat);
}

CUresult array_create_3d(CUarray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return create(state().arrays, out, shape, 1);
}

CUresult array_destroy(CUarray handle) {
  return state().arrays.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult array_requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, CUarray handle, CUdevice device) {
  return requirements(out, state().arrays.find(handle), device);
}

CUresult mipmapped_create(CUmipmappedArray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                          unsigned levels) {
  return create(state().mipmapped_arrays, out, shape, levels);
}

CUresult mipmapped_destroy(CUmipmappedArray handle) {
  return state().mipmapped_arrays.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult mipmapped_requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, CUmipmappedArray handle,
                                CUdevice device) {
  return requirements(out, state().mipmapped_arrays.find(handle), device);
}

}  // namespace null_device
