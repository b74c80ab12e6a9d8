// Commands for streams, pools and graphs.

#include "shell/command.h"
#include "shell/io.h"
#include "shell/location.h"
#include "shell/names.h"
#include "shell/route.h"

namespace shell {
namespace {

// A stream that is left out, or written 0, is the default stream.
CUstream stream(const Command& command, size_t index) {
  return command.has(index) && command.word(index) != "0" ? named<CUstream>(command.word(index))
                                                          : nullptr;
}

CUmemoryPool pool(const Command& command, size_t index) {
  return named<CUmemoryPool>(command.word(index));
}

CUdevice device(const Command& command, size_t index) {
  return command.has(index) ? command.integer(index) : 0;
}

template <class Query, class Subject, class Attribute>
CUresult print_usage(Query query, Subject subject, Attribute reserved, Attribute used) {
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  query(subject, reserved, &reserved_bytes);
  const CUresult status = query(subject, used, &used_bytes);
  print("reserved " + std::to_string(reserved_bytes) + " used " + std::to_string(used_bytes));
  return status;
}

CUresult create_stream(const Command& command) {
  return define<CUstream>(command.word(1), [](auto* out) {
    return cuda().cuStreamCreate(out, CU_STREAM_NON_BLOCKING);
  });
}

CUresult destroy_stream(const Command& command) {
  return cuda().cuStreamDestroy(stream(command, 1));
}

CUresult synchronize(const Command& command) {
  return command.has(1) ? cuda().cuStreamSynchronize(stream(command, 1))
                        : cuda().cuCtxSynchronize();
}

CUresult alloc_async(const Command& command) {
  return define<CUdeviceptr>(command.word(1), [&](auto* out) {
    return cuda().cuMemAllocAsync(out, command.number(2), stream(command, 3));
  });
}

CUresult alloc_from_pool(const Command& command) {
  return define<CUdeviceptr>(command.word(1), [&](auto* out) {
    return cuda().cuMemAllocFromPoolAsync(out, command.number(2), pool(command, 3),
                                          stream(command, 4));
  });
}

CUresult free_async(const Command& command) {
  return cuda().cuMemFreeAsync(named(command.word(1)), stream(command, 2));
}

CUresult create_pool(const Command& command) {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = location(command, 2)};
  return define<CUmemoryPool>(command.word(1),
                              [&](auto* out) { return cuda().cuMemPoolCreate(out, &properties); });
}

CUresult name_default_pool(const Command& command) {
  return define<CUmemoryPool>(command.word(1), [&](auto* out) {
    return cuda().cuDeviceGetDefaultMemPool(out, device(command, 2));
  });
}

CUresult set_pool(const Command& command) {
  return cuda().cuDeviceSetMemPool(device(command, 2), pool(command, 1));
}

CUresult set_threshold(const Command& command) {
  uint64_t bytes = command.word(2) == "max" ? UINT64_MAX : command.number(2);
  return cuda().cuMemPoolSetAttribute(pool(command, 1), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes);
}

CUresult trim_pool(const Command& command) {
  return cuda().cuMemPoolTrimTo(pool(command, 1), command.has(2) ? command.number(2) : 0);
}

CUresult destroy_pool(const Command& command) { return cuda().cuMemPoolDestroy(pool(command, 1)); }

CUresult pool_info(const Command& command) {
  return print_usage(cuda().cuMemPoolGetAttribute, pool(command, 1),
                     CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
}

CUresult begin_capture(const Command& command) {
  return cuda().cuStreamBeginCapture(stream(command, 1), CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult end_capture(const Command& command) {
  const unsigned flags =
      command.has_word("auto-free") ? CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH : 0;
  return define<CUgraphExec>(command.word(1), [&](auto* out) {
    CUgraph graph = nullptr;
    CUresult status = cuda().cuStreamEndCapture(stream(command, 2), &graph);
    if (status == CUDA_SUCCESS) {
      status = cuda().cuGraphInstantiateWithFlags(out, graph, flags);
      cuda().cuGraphDestroy(graph);
    }
    return status;
  });
}

// A graph of one allocation node, built without a capture.
CUresult build_graph(const Command& command) {
  CUDA_MEM_ALLOC_NODE_PARAMS allocation{
      .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location(command, 4)},
      .bytesize = command.number(3)};
  return define<CUgraphExec>(command.word(1), [&](auto* out) {
    CUgraph graph = nullptr;
    CUgraphNode node = nullptr;
    cuda().cuGraphCreate(&graph, 0);
    CUresult status = cuda().cuGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation);
    if (status == CUDA_SUCCESS) {
      remember(command.word(2), {allocation.dptr, allocation.bytesize});
      status = cuda().cuGraphInstantiateWithFlags(out, graph, 0);
    }
    cuda().cuGraphDestroy(graph);
    return status;
  });
}

CUresult upload_graph(const Command& command) {
  return cuda().cuGraphUpload(named<CUgraphExec>(command.word(1)), stream(command, 2));
}

CUresult launch_graph(const Command& command) {
  return cuda().cuGraphLaunch(named<CUgraphExec>(command.word(1)), stream(command, 2));
}

CUresult destroy_graph(const Command& command) {
  return cuda().cuGraphExecDestroy(named<CUgraphExec>(command.word(1)));
}

CUresult trim_graph_memory(const Command& command) {
  return cuda().cuDeviceGraphMemTrim(device(command, 1));
}

CUresult graph_info(const Command& command) {
  return print_usage(cuda().cuDeviceGetGraphMemAttribute, device(command, 1),
                     CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT);
}

constexpr CudaCommand kStreamCommands[] = {
    {"stream", create_stream},
    {"destroy-stream", destroy_stream},
    {"sync", synchronize},
    {"alloc-async", alloc_async},
    {"alloc-from", alloc_from_pool},
    {"free-async", free_async},
    {"pool", create_pool},
    {"default-pool", name_default_pool},
    {"set-pool", set_pool},
    {"threshold", set_threshold},
    {"trim", trim_pool},
    {"destroy-pool", destroy_pool},
    {"pool-info", pool_info},
    {"capture", begin_capture},
    {"end-capture", end_capture},
    {"node-graph", build_graph},
    {"upload", upload_graph},
    {"launch", launch_graph},
    {"destroy-graph", destroy_graph},
    {"graph-trim", trim_graph_memory},
    {"graph-info", graph_info},
};

}  // namespace

std::span<const CudaCommand> stream_commands() { return kStreamCommands; }

}  // namespace shell
