// Uses one kind of CUDA memory, named by the argument, and prints as JSON what only the driver
// knows.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

#define CHECK(call)                                         \
  if (const int status = (call); status != 0) {             \
    std::fprintf(stderr, "%s failed: %d\n", #call, status); \
    std::exit(1);                                           \
  }

constexpr size_t kMiB = size_t{1} << 20;

__global__ void touch(char* bytes) { bytes[0] = 1; }

void plain() {
  char* weights = nullptr;
  char* scratch = nullptr;
  char* rows = nullptr;
  size_t pitch = 0;
  CHECK(cudaMalloc(&weights, 300 * kMiB + 1));        // line: weights
  CHECK(cudaMalloc(&scratch, 1000 * kMiB));           // line: scratch
  CHECK(cudaMallocPitch(&rows, &pitch, 1000, 3000));  // line: rows
  touch<<<1, 1>>>(scratch);
  CHECK(cudaFree(scratch));
  CHECK(cudaFree(rows));
  std::printf("{\"pitch\": %zu}\n", pitch);
}

void failures() {
  char* kept = nullptr;
  char* huge = nullptr;
  CHECK(cudaMalloc(&kept, 64 * kMiB));
  const int refused = cudaMalloc(&huge, kMiB * kMiB * 4);  // line: huge
  const int misplaced = cudaFreeHost(kept);
  std::printf("{\"refused\": %d, \"misplaced\": %d}\n", refused, misplaced);
}

void host() {
  char* managed = nullptr;
  char* pinned = nullptr;
  void* registered = std::aligned_alloc(4096, 4 * kMiB);
  CHECK(cudaMallocManaged(&managed, 16 * kMiB));
  CHECK(cudaMallocHost(&pinned, 8 * kMiB));
  CHECK(cudaHostRegister(registered, 4 * kMiB, 0));
  CHECK(cudaHostUnregister(registered));
  CHECK(cudaFree(managed));
}

void arrays() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  cudaArray_t flat = nullptr;
  cudaMipmappedArray_t levels = nullptr;
  CHECK(cudaMallocArray(&flat, &format, 1024, 512));
  CHECK(cudaMallocMipmappedArray(&levels, &format, make_cudaExtent(256, 256, 0), 3));
  CHECK(cudaFreeArray(flat));
}

void stream_ordered() {
  cudaStream_t stream = nullptr;
  cudaMemPool_t pool = nullptr;
  char* first = nullptr;
  char* second = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMallocAsync(&first, 100 * kMiB, stream));
  CHECK(cudaMallocAsync(&second, 3 * kMiB, stream));
  CHECK(cudaFreeAsync(first, stream));
  CHECK(cudaStreamSynchronize(stream));
  unsigned long long peak = 0;
  unsigned long long current = 0;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &current));
  std::printf("{\"peak\": %llu, \"current\": %llu, \"stream\": %zu}\n", peak, current,
              reinterpret_cast<size_t>(stream));
}

void default_streams() {
  const auto allocate = [] {
    char* bytes = nullptr;
    CHECK(cudaMallocAsync(&bytes, kMiB, nullptr));
  };
  std::thread(allocate).join();
  std::thread(allocate).join();
}

void graph() {
  cudaStream_t stream = nullptr;
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  char* bytes = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMallocAsync(&bytes, 200 * kMiB, stream));
  touch<<<1, 1, 0, stream>>>(bytes);
  CHECK(cudaFreeAsync(bytes, stream));
  CHECK(cudaStreamEndCapture(stream, &captured));
  CHECK(cudaGraphInstantiate(&executable, captured));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  unsigned long long reserved = 0;
  unsigned long long used = 0;
  CHECK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &reserved));
  CHECK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &used));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaDeviceGraphMemTrim(0));
  std::printf("{\"reserved\": %llu, \"used\": %llu}\n", reserved, used);
}

// Through the symbols that this program is linked to.
void virtual_memory() {
  CHECK(cudaFree(nullptr));
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUdeviceptr range = 0;
  CHECK(cuMemAddressReserve(&range, 96 * kMiB, 0, 0, 0));
  for (size_t part = 0; part < 3; ++part) {
    CUmemGenericAllocationHandle handle = 0;
    CHECK(cuMemCreate(&handle, 32 * kMiB, &properties, 0));
    CHECK(cuMemMap(range + part * 32 * kMiB, 32 * kMiB, 0, handle, 0));
    CHECK(cuMemRelease(handle));
  }
  CUmemGenericAllocationHandle retained = 0;
  CHECK(cuMemRetainAllocationHandle(&retained, reinterpret_cast<void*>(range + 40 * kMiB)));
  CHECK(cuMemUnmap(range, 96 * kMiB));
}

void reset() {
  char* bytes = nullptr;
  CHECK(cudaMalloc(&bytes, 500 * kMiB));
  CHECK(cudaDeviceReset());
  CHECK(cudaMalloc(&bytes, 100 * kMiB));
  CHECK(cudaDeviceReset());
  CHECK(cudaMalloc(&bytes, 20 * kMiB));
}

int main(int /*count*/, char** arguments) {
  const std::map<std::string, void (*)()> kinds = {{"plain", plain},
                                                   {"failures", failures},
                                                   {"host", host},
                                                   {"arrays", arrays},
                                                   {"stream_ordered", stream_ordered},
                                                   {"default_streams", default_streams},
                                                   {"graph", graph},
                                                   {"virtual_memory", virtual_memory},
                                                   {"reset", reset}};
  kinds.at(arguments[1])();
}
