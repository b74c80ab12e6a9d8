// Records the shape and dtype of tensors. Nearly every tensor is made by one of the functions
// wrapped here, and each of them calls the allocator exactly once. A block that is allocated
// anywhere else gets no shape. All of them may throw, so no object with a destructor may be alive
// while they run.
#include "interpose/loader/exports.h"
#include "interpose/pools/pytorch.h"
#include "interpose/pools/pytorch_dtypes.h"
#include "interpose/stacks/scope.h"

// From 2.0 to 2.16. Up to 2.1 an optional is c10's own.
#define EMPTY_START                                                                              \
  "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10Sc" \
  "alarTypeE"
#define EMPTY EMPTY_START "St8optionalINS1_12MemoryFormatEE"
#define EMPTY_OLD EMPTY_START "NS1_8optionalINS1_12MemoryFormatEEE"
#define EMPTY_STRIDED                                                                            \
  "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeyS" \
  "etENS1_10ScalarTypeE"
#define RESIZE \
  "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE"

namespace vramtap::interpose {

// Arguments that are only passed on are taken as whole words. An ArrayRef is a pointer and a count.
using Word = uintptr_t;
using Empty = void*(void* result, const int64_t* sizes, size_t count, Word allocator, Word keys,
                    Word dtype, Word format);
// Here the strides are the last to fit in registers.
using EmptyStrided = void*(void* result, const int64_t* sizes, size_t count, Word strides,
                           Word stride_count, Word allocator, Word keys, Word dtype);
using Resize = void*(void* tensor, const int64_t* sizes, size_t count, Word format);

[[gnu::visibility("default")]] Empty empty asm(EMPTY);
[[gnu::visibility("default")]] Empty empty_old asm(EMPTY_OLD);
[[gnu::visibility("default")]] EmptyStrided empty_strided asm(EMPTY_STRIDED);
[[gnu::visibility("default")]] Resize resize asm(RESIZE);

namespace {

constinit Original original_empty(EMPTY);
constinit Original original_empty_old(EMPTY_OLD);
constinit Original original_empty_strided(EMPTY_STRIDED);
constinit Original original_resize(RESIZE);
constinit Original get_dtype("aoti_torch_get_dtype");  // of PyTorch's stable C interface
constinit std::atomic<bool> lacks_get_dtype = false;

template <class Body>
void* making_tensor(const int64_t* sizes, size_t count, Word dtype, Body body) {
  const Dtype* known = find_dtype(static_cast<uint8_t>(dtype));
  // The scope is set even if there is no recording yet, because this allocation may start it.
  if (known == nullptr) {
    return body();
  }

  Scope scope = inner_scope();
  scope.tensor = {{sizes, count}, known};
  void* result = nullptr;
  call_in_scope(scope, [&] { result = body(); });
  return result;
}

}  // namespace

void find_tensor_functions() {
  find_all({&original_empty, &original_empty_old, &original_empty_strided, &original_resize,
            &get_dtype});
}

[[gnu::hot]] void* empty(void* result, const int64_t* sizes, size_t count, Word allocator,
                         Word keys, Word dtype, Word format) {
  return making_tensor(sizes, count, dtype, [&] {
    return original_empty.get<Empty>()(result, sizes, count, allocator, keys, dtype, format);
  });
}

void* empty_old(void* result, const int64_t* sizes, size_t count, Word allocator, Word keys,
                Word dtype, Word format) {
  return making_tensor(sizes, count, dtype, [&] {
    return original_empty_old.get<Empty>()(result, sizes, count, allocator, keys, dtype, format);
  });
}

[[gnu::hot]] void* empty_strided(void* result, const int64_t* sizes, size_t count, Word strides,
                                 Word stride_count, Word allocator, Word keys, Word dtype) {
  return making_tensor(sizes, count, dtype, [&] {
    return original_empty_strided.get<EmptyStrided>()(result, sizes, count, strides, stride_count,
                                                      allocator, keys, dtype);
  });
}

[[gnu::hot]] void* resize(void* tensor, const int64_t* sizes, size_t count, Word format) {
  int32_t dtype = -1;
  if (!lacks_get_dtype.load(std::memory_order_relaxed)) {
    auto* ask = get_dtype.get<int32_t(void*, int32_t*)>();
    if (ask == nullptr) {
      lacks_get_dtype = true;
    } else if (ask(tensor, &dtype) != 0) {
      dtype = -1;
    }
  }
  return making_tensor(sizes, count, dtype,
                       [&] { return original_resize.get<Resize>()(tensor, sizes, count, format); });
}

}  // namespace vramtap::interpose
