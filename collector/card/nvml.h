// NVML, opened at run time: a machine may have the CUDA driver without it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trace.pb.h"

struct nvmlDevice_st;

namespace vramtap::card {

class Nvml {
 public:
  using Handle = nvmlDevice_st*;

  // May take a second on a machine with many GPUs. Throws std::runtime_error, with the reason.
  Nvml();

  [[nodiscard]] std::vector<Handle> devices() const;

  // By UUID, since CUDA and NVML number devices differently. Null if there is none.
  [[nodiscard]] Handle find_device(const std::string& uuid) const;

  // Index, UUID and name, as far as they are known.
  [[nodiscard]] pb::Device describe(Handle device) const;

  // What nvidia-smi shows for the process. It is 0 if the process is not listed, and nothing if
  // NVML cannot tell.
  [[nodiscard]] std::optional<uint64_t> footprint(Handle device, int pid) const;

  // Total, free, and every holder by pid, largest first. Total and free are 0 on a card that shares
  // the host's memory, as a GB10 does.
  [[nodiscard]] pb::Card read_card(Handle device) const;

 private:
  struct Functions;
  std::shared_ptr<const Functions> call_;
};

}  // namespace vramtap::card
