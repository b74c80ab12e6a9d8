// PyTorch asserts that dlsym finds these in NVML, before it maps a segment or reports an OOM.
// They are declared without nvml.h, which maps the first name to a later form.
namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;

}  // namespace

extern "C" {

// Only adds other processes to the text of an OOM, so it may list none.
[[gnu::weak]] int nvmlDeviceGetComputeRunningProcesses(void* /*device*/, unsigned* count,
                                                       void* /*processes*/) {
  *count = 0;
  return kSuccess;
}

// Has to succeed for 2.13. The caller has already filled the answer with "no fabric".
[[gnu::weak]] int nvmlDeviceGetGpuFabricInfoV() { return kSuccess; }

[[gnu::weak]] int nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
[[gnu::weak]] int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }
[[gnu::weak]] int nvmlSystemGetCudaDriverVersion_v2() { return kNotSupported; }
}
