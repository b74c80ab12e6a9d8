#include "interpose/null_device/guard/tracee.h"

#include <sys/ptrace.h>
#include <sys/uio.h>

#include <climits>
#include <cstring>

#include "interpose/null_device/guard/files.h"

namespace vramtap::guard {
namespace {

constexpr unsigned long long user_regs_struct::* kArguments[] = {
    &user_regs_struct::rdi, &user_regs_struct::rsi, &user_regs_struct::rdx,
    &user_regs_struct::r10, &user_regs_struct::r8,  &user_regs_struct::r9};

constexpr size_t kWord = sizeof(long);

// From `address` to the end of its word, which never crosses into an unmapped page.
std::string rest_of_word(pid_t thread, uint64_t address) {
  errno = 0;
  const long word = ptrace(PTRACE_PEEKDATA, thread, address - address % kWord, nullptr);
  if (errno != 0) {
    fail(EFAULT);
  }
  return std::string(reinterpret_cast<const char*>(&word), kWord).substr(address % kWord);
}

// Some containers allow ptrace but not process_vm_readv, which takes most paths in one call.
std::string rest_of_block(pid_t thread, uint64_t address) {
  constexpr size_t kBlock = 512;
  std::string bytes(kBlock - address % kBlock, '\0');
  const iovec here = {bytes.data(), bytes.size()};
  const iovec there = {reinterpret_cast<void*>(address), bytes.size()};
  return process_vm_readv(thread, &here, 1, &there, 1, 0) > 0 ? bytes
                                                              : rest_of_word(thread, address);
}

}  // namespace

unsigned long long& Tracee::argument(int position) { return registers.*kArguments[position]; }

uint64_t Tracee::argument(int position) const { return registers.*kArguments[position]; }

std::string Tracee::read(uint64_t address, size_t bytes) const {
  std::string data;
  while (data.size() < bytes) {
    data += rest_of_word(id, address + data.size());
  }
  return data.substr(0, bytes);
}

std::string Tracee::read_path(uint64_t address) const {
  for (std::string path; path.size() < PATH_MAX;) {
    const std::string piece = rest_of_block(id, address + path.size());
    const size_t end = piece.find('\0');
    path += piece.substr(0, end);
    if (end != piece.npos) {
      return path;
    }
  }
  fail(ENAMETOOLONG);
}

void Tracee::write(uint64_t address, std::string_view bytes) const {
  const uint64_t start = address - address % kWord;
  std::string words = read(start, address - start).append(bytes);
  if (words.size() % kWord != 0) {
    words += rest_of_word(id, start + words.size());
  }
  for (size_t offset = 0; offset < words.size(); offset += kWord) {
    long word = 0;
    std::memcpy(&word, &words[offset], kWord);
    if (ptrace(PTRACE_POKEDATA, id, start + offset, word) != 0) {
      fail(EFAULT);
    }
  }
}

}  // namespace vramtap::guard
