#include "interpose/census/safe_memory.h"

#include <sys/uio.h>

#include <cstring>

#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

// Not /proc/self/mem, which would also read a device's registers.
bool copy_own_memory(long thread, void* to, uintptr_t from, size_t bytes) {
  const iovec local{to, bytes};
  const iovec remote{reinterpret_cast<void*>(from), bytes};
  return system_call(SYS_process_vm_readv, thread, &local, 1, &remote, 1, 0) ==
         static_cast<long>(bytes);
}

}  // namespace

bool SafeMemory::is_available() {
  const char original = 0;
  char copied = 0;
  return copy_own_memory(system_call(SYS_gettid), &copied, reinterpret_cast<uintptr_t>(&original),
                         sizeof copied);
}

void SafeMemory::copy(uintptr_t number) {
  thread_ = thread_ != 0 ? thread_ : system_call(SYS_gettid);
  Page& page = pages_[number % kPages];
  numbers_[number % kPages] = number;
  if (!copy_own_memory(thread_, &page, number * kPageSize, kPageSize)) {
    std::memset(&page, 0, sizeof page);
  }
}

std::string_view SafeMemory::text(uintptr_t address, std::span<char> room) {
  size_t size = 0;
  for (; size < room.size() && byte(address + size) != 0; ++size) {
    room[size] = static_cast<char>(byte(address + size));
  }
  return {room.data(), size};
}

}  // namespace vramtap::interpose
