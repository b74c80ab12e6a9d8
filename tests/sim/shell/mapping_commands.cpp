// Commands for virtual memory, and for memory that is shared or imported.
#include <fstream>

#include "shell/command.h"
#include "shell/io.h"
#include "shell/location.h"
#include "shell/names.h"
#include "shell/route.h"

namespace shell {
namespace {

using Handle = CUmemGenericAllocationHandle;
constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

CUresult create_handle(const Command& command) {
  const size_t size = command.number(2);
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, kDescriptor,
                                       location(command, 3)};
  return define<Handle>(
      command.word(1), [&](auto* out) { return cuda().cuMemCreate(out, size, &properties, 0); },
      size);
}

CUresult release_handle(const Command& command) {
  return cuda().cuMemRelease(named(command.word(1)));
}

// Maps the handles side by side in a new reservation.
CUresult map_handles(const Command& command) {
  const std::vector<std::string> handles = command.rest(2).words;
  size_t total = 0;
  for (const std::string& name : handles) {
    total += value_named(name).size;
  }
  CUdeviceptr address = 0;
  CUresult status = cuda().cuMemAddressReserve(&address, total, 0, 0, 0);
  remember(command.word(1), {address, total});
  for (size_t i = 0; i < handles.size() && status == CUDA_SUCCESS; ++i) {
    const NamedValue handle = value_named(handles[i]);
    status = cuda().cuMemMap(address, handle.size, 0, handle.value, 0);
    address += handle.size;
  }
  return status;
}

CUresult map_again(const Command& command) {
  const NamedValue handle = value_named(command.word(2));
  return cuda().cuMemMap(named(command.word(1)), handle.size, 0, handle.value, 0);
}

CUresult unmap(const Command& command) {
  const NamedValue range = value_named(command.word(1));
  return cuda().cuMemUnmap(range.value, command.has(2) ? command.number(2) : range.size);
}

CUresult retain_handle(const Command& command) {
  const NamedValue range = value_named(command.word(2));
  const auto retain = [&](auto* out) {
    return cuda().cuMemRetainAllocationHandle(out, reinterpret_cast<void*>(range.value));
  };
  return define<Handle>(command.word(1), retain, range.size);
}

CUresult export_handle(const Command& command) {
  const NamedValue handle = value_named(command.word(2));
  return define<int>(
      command.word(1),
      [&](auto* out) {
        return cuda().cuMemExportToShareableHandle(out, handle.value, kDescriptor, 0);
      },
      handle.size);
}

CUresult import_handle(const Command& command) {
  const NamedValue file = value_named(command.word(2));
  const auto import_file = [&](auto* out) {
    return cuda().cuMemImportFromShareableHandle(out, reinterpret_cast<void*>(file.value),
                                                 kDescriptor);
  };
  return define<Handle>(command.word(1), import_file, file.size);
}

CUresult ipc_export(const Command& command) {
  CUipcMemHandle handle{};
  const CUresult status = cuda().cuIpcGetMemHandle(&handle, named(command.word(2)));
  if (!std::ofstream(command.word(1)).write(handle.reserved, sizeof handle.reserved)) {
    fail("cannot write " + command.word(1));
  }
  return status;
}

CUresult ipc_open(const Command& command) {
  CUipcMemHandle handle{};
  if (!std::ifstream(command.word(2)).read(handle.reserved, sizeof handle.reserved)) {
    fail("no handle in " + command.word(2));
  }
  return define<CUdeviceptr>(command.word(1), [&](auto* out) {
    return cuda().cuIpcOpenMemHandle(out, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  });
}

CUresult ipc_close(const Command& command) {
  return cuda().cuIpcCloseMemHandle(named(command.word(1)));
}

// No graphics API stands behind the descriptor, so only the simulated driver accepts it.
CUresult import_external(const Command& command) {
  const CUDA_EXTERNAL_MEMORY_HANDLE_DESC description{
      .type = CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
      .handle = {.fd = -1},
      .size = command.number(2)};
  return define<CUexternalMemory>(
      command.word(1), [&](auto* out) { return cuda().cuImportExternalMemory(out, &description); },
      description.size);
}

CUresult map_external(const Command& command) {
  const CUDA_EXTERNAL_MEMORY_BUFFER_DESC buffer{.size = value_named(command.word(2)).size};
  return define<CUdeviceptr>(command.word(1), [&](auto* out) {
    return cuda().cuExternalMemoryGetMappedBuffer(out, named<CUexternalMemory>(command.word(2)),
                                                  &buffer);
  });
}

CUresult destroy_external(const Command& command) {
  return cuda().cuDestroyExternalMemory(named<CUexternalMemory>(command.word(1)));
}

constexpr CudaCommand kMappingCommands[] = {
    {"create", create_handle},
    {"release", release_handle},
    {"map", map_handles},
    {"remap", map_again},
    {"unmap", unmap},
    {"retain", retain_handle},
    {"export", export_handle},
    {"import", import_handle},
    {"ipc-export", ipc_export},
    {"ipc-open", ipc_open},
    {"ipc-close", ipc_close},
    {"external", import_external},
    {"external-buffer", map_external},
    {"destroy-external", destroy_external},
};

}  // namespace

std::span<const CudaCommand> mapping_commands() { return kMappingCommands; }

}  // namespace shell
