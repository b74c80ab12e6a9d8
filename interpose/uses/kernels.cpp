#include "interpose/uses/kernels.h"

#include <cudaTypedefs.h>

#include <bit>
#include <cstring>

#include "interpose/cuda/driver_function.h"
#include "interpose/process/per_process.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/native.h"

namespace vramtap::interpose {
namespace {

constinit DriverFunction<PFN_cuFuncGetParamInfo_v12040> get_function_parameter{
    Original("cuFuncGetParamInfo")};
constinit DriverFunction<PFN_cuKernelGetParamInfo_v12040> get_kernel_parameter{
    Original("cuKernelGetParamInfo")};
constinit DriverFunction<PFN_cuFuncGetName_v12030> get_function_name{Original("cuFuncGetName")};
constinit DriverFunction<PFN_cuKernelGetName_v12030> get_kernel_name{Original("cuKernelGetName")};

constinit DriverFunction<PFN_cuDriverGetVersion_v2020> get_version{Original("cuDriverGetVersion")};

// Parts of mangled names.
constexpr std::pair<const char*, KernelTraits::Addresses> kSpecialKernels[] = {
    {"ncclDevKernel", KernelTraits::Addresses::kElsewhere},
    {"ncclKernel", KernelTraits::Addresses::kElsewhere},  // up to NCCL 2.18
    {"ncclSym", KernelTraits::Addresses::kElsewhere},
    {"msccl", KernelTraits::Addresses::kElsewhere},
    {"FillFunctorIlE", KernelTraits::Addresses::kStoresSecond},  // PyTorch's table[i] = address
    {"FillFunctorImE", KernelTraits::Addresses::kStoresSecond},
};

constinit PerProcess<Memo> kernel_traits;
constinit std::atomic<uint64_t> unloads = 0;

uint64_t key_for_kernel(CUfunction kernel) {
  return Hash()
      .add(reinterpret_cast<uintptr_t>(kernel), unloads.load(std::memory_order_relaxed))
      .key();
}

// The keys after a kernel's own have the sizes of its parameters, four in each.
uint64_t key_for_sizes(CUfunction kernel, size_t index) {
  return key_for_kernel(kernel) + 1 + index / 4;
}

[[gnu::noinline]] std::optional<size_t> ask_for_size(CUfunction kernel, const KernelTraits& traits,
                                                     size_t index) {
  size_t offset = 0;
  size_t size = 0;
  const bool is_known =
      traits.is_library_kernel
          ? get_kernel_parameter(reinterpret_cast<CUkernel>(kernel), index, &offset, &size)
          : get_function_parameter(kernel, index, &offset, &size);
  return is_known ? std::optional(size) : std::nullopt;
}

}  // namespace

void find_kernel_queries() {
  find_all({&get_function_parameter.original, &get_kernel_parameter.original,
            &get_function_name.original, &get_kernel_name.original, &get_version.original});
}

std::optional<KernelTraits> known_kernel(CUfunction kernel) {
  const Memo* memo = kernel_traits.peek();
  const uint64_t found = memo != nullptr ? memo->find(key_for_kernel(kernel)) : 0;
  return found != 0 ? std::optional(std::bit_cast<KernelTraits>(found)) : std::nullopt;
}

[[gnu::cold, gnu::noinline]] std::optional<KernelTraits> describe_kernel(CUfunction kernel) {
  constexpr int kFirstToDescribe = 12040;
  if (int version = 0; !get_version(&version) || version < kFirstToDescribe) {
    return std::nullopt;
  }
  KernelTraits traits{.addresses = KernelTraits::Addresses::kInArguments};
  const char* name = nullptr;
  traits.is_library_kernel = get_kernel_name(&name, reinterpret_cast<CUkernel>(kernel));
  if (!traits.is_library_kernel && !get_function_name(&name, kernel)) {
    name = nullptr;
    traits.addresses = KernelTraits::Addresses::kElsewhere;
  }
  for (const auto& [part, addresses] : kSpecialKernels) {
    if (name != nullptr && std::strstr(name, part) != nullptr) {
      traits.addresses = addresses;
    }
  }
  constexpr uint32_t kMostParameters = 32764;  // the most bytes of them that CUDA allows
  Memo* memo = kernel_traits.get();
  uint64_t sizes = 0;
  for (; traits.parameters < kMostParameters; ++traits.parameters) {
    const std::optional<size_t> size = ask_for_size(kernel, traits, traits.parameters);
    if (!size) {
      break;
    }
    const uint32_t place = traits.parameters % 4;
    sizes = (place != 0 ? sizes : 0) | (*size <= UINT16_MAX ? *size : 0) << 16 * place;
    if (memo != nullptr) {
      memo->remember(key_for_sizes(kernel, traits.parameters), sizes);
    }
  }
  if (memo != nullptr) {
    memo->remember(key_for_kernel(kernel), std::bit_cast<uint64_t>(traits));
  }
  return traits;
}

void forget_kernels() { ++unloads; }

std::optional<size_t> size_of_parameter(CUfunction kernel, const KernelTraits& traits,
                                        void* const* parameters, size_t index) {
  const auto is_on_stack = [](const void* bytes, size_t size) {
    const auto address = reinterpret_cast<uintptr_t>(bytes);
    const uintptr_t top = top_of_stack_at(address);
    return top != 0 && size <= top - address;
  };
  const Memo* memo = kernel_traits.peek();
  const auto size = static_cast<uint16_t>(
      memo != nullptr ? memo->find(key_for_sizes(kernel, index)) >> 16 * (index % 4) : 0);
  return size != 0 && is_on_stack(parameters + index, sizeof(void*)) &&
                 is_on_stack(parameters[index], size)
             ? size
             : ask_for_size(kernel, traits, index);
}

}  // namespace vramtap::interpose
