#include "interpose/null_device/guard/filter.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <cstddef>
#include <vector>

#include "interpose/null_device/guard/files.h"
#include "interpose/null_device/guard/system_calls.h"

namespace vramtap::guard {
namespace {

using Program = std::vector<sock_filter>;

constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
constexpr sock_filter kTrace = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
constexpr sock_filter kRefuse = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);

sock_filter load(uint32_t offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); }

sock_filter load_argument(int position) {
  return load(offsetof(seccomp_data, args) + position * sizeof(uint64_t));
}

void append_if(Program& program, uint16_t test, uint32_t value, const Program& then) {
  const auto code = static_cast<uint16_t>(BPF_JMP | test | BPF_K);
  program.push_back(BPF_JUMP(code, value, 0, static_cast<uint8_t>(then.size())));
  program.insert(program.end(), then.begin(), then.end());
}

Program verdict_on(const SystemCall& call) {
  Program program;
  if (call.number == SYS_ioctl) {
    constexpr uint32_t kSetFlags = 0x40086602;          // FS_IOC_SETFLAGS
    constexpr uint32_t kSetExtendedFlags = 0x401c5820;  // FS_IOC_FSSETXATTR
    program.push_back(load_argument(1));
    append_if(program, BPF_JEQ, kSetFlags, {kTrace});
    append_if(program, BPF_JEQ, kSetExtendedFlags, {kTrace});
    program.push_back(kAllow);
    return program;
  }
  if (call.action == Action::kLook && call.flags != kAbsent) {
    // This is how glibc and Rust spell fstat(), which needs no stop.
    program.push_back(load_argument(call.flags));
    append_if(program, BPF_JSET, AT_EMPTY_PATH, {kAllow});
  }
  program.push_back(kTrace);
  return program;
}

}  // namespace

void install_filter() {
  Program program = {load(offsetof(seccomp_data, arch)),
                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), kRefuse,
                     load(offsetof(seccomp_data, nr))};
  append_if(program, BPF_JGT, kNewestKnownCall, {kRefuse});
  for (const unsigned number : kRefusedCalls) {
    append_if(program, BPF_JEQ, number, {kRefuse});
  }
  for (const SystemCall& call : kSystemCalls) {
    append_if(program, BPF_JEQ, call.number, verdict_on(call));
  }
  program.push_back(kAllow);
  const sock_fprog filter = {static_cast<uint16_t>(program.size()), program.data()};
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

}  // namespace vramtap::guard
