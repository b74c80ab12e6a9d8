// A stopped thread of the job, and its memory.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace vramtap::guard {

struct Tracee {
  pid_t id;
  user_regs_struct registers{};

  unsigned long long& argument(int position);
  [[nodiscard]] uint64_t argument(int position) const;

  [[nodiscard]] std::string read(uint64_t address, size_t bytes) const;
  [[nodiscard]] std::string read_path(uint64_t address) const;
  void write(uint64_t address, std::string_view bytes) const;
};

}  // namespace vramtap::guard
