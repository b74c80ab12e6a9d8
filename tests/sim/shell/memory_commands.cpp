// Commands for memory that is neither stream-ordered nor mapped.
#include <sys/mman.h>

#include "shell/command.h"
#include "shell/io.h"
#include "shell/names.h"
#include "shell/route.h"

namespace shell {
namespace {

CUresult alloc(const Command& command) {
  return define<CUdeviceptr>(command.word(1),
                             [&](auto* out) { return cuda().cuMemAlloc(out, command.number(2)); });
}

CUresult alloc_null(const Command& command) {
  return cuda().cuMemAlloc(nullptr, command.has(1) ? command.number(1) : 1024);
}

CUresult alloc_pitch(const Command& command) {
  size_t pitch = 0;
  return define<CUdeviceptr>(command.word(1), [&](auto* out) {
    return cuda().cuMemAllocPitch(out, &pitch, command.number(2), command.number(3), 4);
  });
}

CUresult alloc_managed(const Command& command) {
  return define<CUdeviceptr>(command.word(1), [&](auto* out) {
    return cuda().cuMemAllocManaged(out, command.number(2), CU_MEM_ATTACH_GLOBAL);
  });
}

CUresult free_named(const Command& command) { return cuda().cuMemFree(named(command.word(1))); }

CUresult free_address(const Command& command) { return cuda().cuMemFree(command.number(1)); }

CUresult alloc_pinned(const Command& command) {
  return define<void*>(command.word(1),
                       [&](auto* out) { return cuda().cuMemAllocHost(out, command.number(2)); });
}

CUresult alloc_host(const Command& command) {
  return define<void*>(command.word(1), [&](auto* out) {
    return cuda().cuMemHostAlloc(out, command.number(2), CU_MEMHOSTALLOC_DEVICEMAP);
  });
}

CUresult free_pinned(const Command& command) {
  return cuda().cuMemFreeHost(named<void*>(command.word(1)));
}

CUresult register_pages(const Command& command) {
  const size_t size = command.number(2);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    fail("no pages for: " + command.text());
  }
  remember(command.word(1), {reinterpret_cast<uint64_t>(pages), size});
  return cuda().cuMemHostRegister(pages, size, 0);
}

CUresult unregister_pages(const Command& command) {
  return cuda().cuMemHostUnregister(named<void*>(command.word(1)));
}

CUresult create_array(const Command& command) {
  const CUDA_ARRAY_DESCRIPTOR shape{command.number(2), command.number(3), CU_AD_FORMAT_FLOAT, 1};
  return define<CUarray>(command.word(1),
                         [&](auto* out) { return cuda().cuArrayCreate(out, &shape); });
}

CUresult create_array_3d(const Command& command) {
  const unsigned flags = command.has_word("deferred") ? CUDA_ARRAY3D_DEFERRED_MAPPING : 0;
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      command.number(2), command.number(3), command.number(4), CU_AD_FORMAT_FLOAT, 1, flags};
  return define<CUarray>(command.word(1),
                         [&](auto* out) { return cuda().cuArray3DCreate(out, &shape); });
}

CUresult destroy_array(const Command& command) {
  return cuda().cuArrayDestroy(named<CUarray>(command.word(1)));
}

CUresult create_mipmap(const Command& command) {
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      command.number(2), command.number(3), 0, CU_AD_FORMAT_FLOAT, 1, 0};
  return define<CUmipmappedArray>(command.word(1), [&](auto* out) {
    return cuda().cuMipmappedArrayCreate(out, &shape, command.integer(4));
  });
}

CUresult destroy_mipmap(const Command& command) {
  return cuda().cuMipmappedArrayDestroy(named<CUmipmappedArray>(command.word(1)));
}

CUresult launch_kernel(const Command& command) {
  std::vector<CUdeviceptr> addresses;
  for (size_t index = 1; command.has(index); ++index) {
    addresses.push_back(named(command.word(index)));
  }
  size_t size = addresses.size() * sizeof(CUdeviceptr);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, addresses.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                   &size, CU_LAUNCH_PARAM_END};
  return cuda().cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);
}

CUresult copy_byte(const Command& command) {
  return cuda().cuMemcpyAsync(named(command.word(1)), named(command.word(2)), 1, nullptr);
}

CUresult clear_byte(const Command& command) {
  return cuda().cuMemsetD8Async(named(command.word(1)), 0, 1, nullptr);
}

constexpr CudaCommand kMemoryCommands[] = {
    {"kernel", launch_kernel},
    {"copy", copy_byte},
    {"memset", clear_byte},
    {"alloc", alloc},
    {"alloc-null", alloc_null},
    {"pitch", alloc_pitch},
    {"managed", alloc_managed},
    {"free", free_named},
    {"free-address", free_address},
    {"pinned", alloc_pinned},
    {"host-alloc", alloc_host},
    {"free-pinned", free_pinned},
    {"register", register_pages},
    {"unregister", unregister_pages},
    {"array", create_array},
    {"array3d", create_array_3d},
    {"destroy-array", destroy_array},
    {"mipmap", create_mipmap},
    {"destroy-mipmap", destroy_mipmap},
};

}  // namespace

std::span<const CudaCommand> memory_commands() { return kMemoryCommands; }

}  // namespace shell
