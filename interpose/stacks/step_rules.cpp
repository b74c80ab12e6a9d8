// libunwind never sees the real stack. By default it checks addresses through a pipe whose
// descriptors the job may have closed and reused, and it finds unwind tables under the loader's
// lock. So it is given accessors for a fake machine. There sp and fp hold marker values, and
// reading a stack word returns its address plus another marker. One step on that machine shows what
// the unwind tables do to pc, sp and fp, and that becomes the rule.
#include "interpose/stacks/step_rules.h"

#include <dlfcn.h>
#include <libunwind.h>

#include <bit>
#include <cstring>
#include <mutex>
#include <optional>

#include "interpose/loader/exports.h"
#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/process/spawn.h"
#include "interpose/process/system.h"
#include "interpose/stacks/python.h"

namespace vramtap::interpose {
namespace {

// These markers are far above any real address, and far apart.
constexpr uint64_t kMarkedSp = uint64_t{1} << 56;
constexpr uint64_t kMarkedFp = uint64_t{2} << 56;
constexpr uint64_t kLoaded = uint64_t{8} << 56;  // added to an address by reading it
constexpr int64_t kLargestFrame = int64_t{1} << 30;

struct Libunwind {
  decltype(&unw_create_addr_space) create_space;
  decltype(&unw_set_caching_policy) set_caching;
  decltype(&unw_init_remote) start;
  decltype(&unw_step) step;
  decltype(&unw_get_reg) get_register;
  // Not in the headers, but exported for libunwind-ptrace since 0.99.
  int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int, void*);
  unw_addr_space_t space;
};
constinit Libunwind library{};
constinit std::atomic<bool> load_attempted = false;
constinit std::atomic<bool> is_loaded = false;

// libunwind has locks of its own. A child forked while one was held must not use it.
constinit std::atomic<bool> in_use = false;
constinit PerProcess<SpinLock> libunwind_lock;

struct FakeMachine {
  const Module& module;
  uintptr_t pc;
  uintptr_t function = 0;  // where the function that holds pc starts; 0 if no table covers it
};

bool is_readable(const Module& module, uintptr_t address) {
  for (const Elf64_Phdr& segment : module.segments) {
    const uintptr_t start = module.bias + segment.p_vaddr;
    const uintptr_t end = (start + segment.p_filesz + kPageSize - 1) & ~(kPageSize - 1);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 &&
        address >= (start & ~(kPageSize - 1)) && address <= end - sizeof(unw_word_t)) {
      return true;
    }
  }
  return false;
}

int read_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write,
                void* machine) {
  if (write == 0 && address >= kMarkedSp - kLargestFrame) {
    *value = address + kLoaded;
    return 0;
  }
  if (write != 0 || !is_readable(static_cast<FakeMachine*>(machine)->module, address)) {
    return -UNW_EINVAL;
  }
  std::memcpy(value, reinterpret_cast<const void*>(address), sizeof *value);
  return 0;
}

int read_register(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write,
                  void* machine) {
  switch (number) {
    case kUnwindPc:
      *value = static_cast<FakeMachine*>(machine)->pc;
      break;
    case kUnwindSp:
      *value = kMarkedSp;
      break;
    case kUnwindFp:
      *value = kMarkedFp;
      break;
    default:
      return -UNW_EBADREG;
  }
  return write == 0 ? 0 : -UNW_EREADONLYREG;
}

// .eh_frame_hdr as every linker writes it: a sorted table of pairs of 4-byte offsets follows.
struct TableHeader {
  uint8_t version;
  uint8_t pointer_encoding;
  uint8_t count_encoding;
  uint8_t table_encoding;
  int32_t frames;
  uint32_t count;

  [[nodiscard]] bool is_usual() const {
    return version == 1 && (pointer_encoding & 7) == 3 && count_encoding == 0x03 &&
           table_encoding == 0x3b;
  }
};

int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t* procedure,
                   int need_unwind_info, void* argument) {
  FakeMachine& machine = *static_cast<FakeMachine*>(argument);
  for (const Elf64_Phdr& segment : machine.module.segments) {
    const uintptr_t address = machine.module.bias + segment.p_vaddr;
    const auto* header = reinterpret_cast<const TableHeader*>(address);
    if (segment.p_type != PT_GNU_EH_FRAME || !is_readable(machine.module, address) ||
        !header->is_usual() || pc < machine.module.start || pc >= machine.module.end) {
      continue;
    }
    unw_dyn_info_t table{};
    table.start_ip = machine.module.start;
    table.end_ip = machine.module.end;
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.u.rti.segbase = address;
    table.u.rti.table_data = address + sizeof *header;
    table.u.rti.table_len = header->count;  // in words, and a pair is one
    const int result =
        library.search_table(space, pc, &table, procedure, need_unwind_info, argument);
    if (result == 0 && machine.function == 0) {
      machine.function = procedure->start_ip;
    }
    // Never return UNW_ENOINFO, because libunwind would then guess the frame's layout.
    return result == 0 ? 0 : -UNW_EINVAL;
  }
  return -UNW_EINVAL;
}

void release_procedure(unw_addr_space_t /*space*/, unw_proc_info_t* /*procedure*/,
                       void* /*machine*/) {}

int no_dynamic_info(unw_addr_space_t /*space*/, unw_word_t* /*address*/, void* /*machine*/) {
  return -UNW_ENOINFO;
}

std::optional<int32_t> distance(uint64_t value, uint64_t base) {
  const auto difference = static_cast<int64_t>(value - base);
  return difference > -kLargestFrame && difference < kLargestFrame
             ? std::optional(static_cast<int32_t>(difference))
             : std::nullopt;
}

StepRule rule_from(const Registers& caller) {
  constexpr StepRule kTooComplex{.base = StepRule::kTooComplex};
  constexpr int kWord = sizeof(uintptr_t);
  if (distance(caller.pc, caller.sp + kLoaded) != -kWord) {
    return kTooComplex;
  }
  if (const auto offset = distance(caller.sp, kMarkedFp + kLoaded)) {
    return caller.fp == kMarkedFp + kLoaded ? StepRule{.offset = *offset, .base = StepRule::kAtFp}
                                            : kTooComplex;
  }
  StepRule rule{};
  if (const auto offset = distance(caller.sp, kMarkedSp)) {
    rule = {.offset = *offset, .base = StepRule::kSp};
  } else if (const auto from_fp = distance(caller.sp, kMarkedFp)) {
    rule = {.offset = *from_fp, .base = StepRule::kFp};
  } else {
    return kTooComplex;
  }
  if (caller.fp != kMarkedFp) {
    const int32_t below = distance(caller.sp + kLoaded, caller.fp).value_or(0);
    if (below <= 0 || below % kWord != 0 || below / kWord > UINT16_MAX) {
      return kTooComplex;
    }
    rule.saved_fp = static_cast<uint16_t>(below / kWord);
  }
  return rule;
}

StepRule step_once(FakeMachine& machine) {
  unw_cursor_t cursor;
  if (library.start(&cursor, library.space, &machine) != 0) {
    return {.base = StepRule::kTooComplex};
  }
  const int stepped = library.step(&cursor);
  if (stepped == 0 || machine.function == 0) {
    return {.base = StepRule::kOutermost};
  }
  Registers caller{};
  if (stepped < 0 || library.get_register(&cursor, kUnwindPc, &caller.pc) != 0 ||
      library.get_register(&cursor, kUnwindSp, &caller.sp) != 0 ||
      library.get_register(&cursor, kUnwindFp, &caller.fp) != 0) {
    return {.base = StepRule::kTooComplex};
  }
  return rule_from(caller);
}

template <class Function>
bool bind(void* handle, Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(handle, name));
  return function != nullptr;
}

bool open_library() {
  // Our libunwind is two libraries, and one in the global scope would intercept the calls between
  // them. valgrind reports glibc's way of reading $ORIGIN as an error, and would blame the job.
  if (dlsym(RTLD_DEFAULT, VRAMTAP_UNWIND_PREFIX "step") != nullptr ||
      settings().is_under_valgrind) {
    return false;
  }
  // The copy is opened privately, under its own name. It exports _Unwind_*, which must not take
  // over the job's exceptions, and a job that loads libunwind must not get this copy.
  Path path = settings().private_folder;
  path << "/libvramtap-unwind-x86_64.so";
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr ||
      !bind(handle, library.create_space, VRAMTAP_UNWIND_PREFIX "create_addr_space") ||
      !bind(handle, library.set_caching, VRAMTAP_UNWIND_PREFIX "set_caching_policy") ||
      !bind(handle, library.start, VRAMTAP_UNWIND_PREFIX "init_remote") ||
      !bind(handle, library.step, VRAMTAP_UNWIND_PREFIX "step") ||
      !bind(handle, library.get_register, VRAMTAP_UNWIND_PREFIX "get_reg") ||
      !bind(handle, library.search_table, VRAMTAP_UNWIND_PREFIX "dwarf_search_unwind_table")) {
    return false;
  }
  unw_accessors_t accessors{.find_proc_info = find_procedure,
                            .put_unwind_info = release_procedure,
                            .get_dyn_info_list_addr = no_dynamic_info,
                            .access_mem = read_memory,
                            .access_reg = read_register};
  library.space = library.create_space(&accessors, 0);
  // This is the call that initialises libunwind, which then opens its pipe.
  return library.space != nullptr &&
         call_with_private_descriptors([] { library.set_caching(library.space, UNW_CACHE_NONE); });
}

}  // namespace

void load_libunwind() {
  if (!load_attempted.exchange(true)) {
    is_loaded = open_library();
    dlerror();  // clears the error, so that the job's next dlerror() does not see it
  }
}

bool libunwind_is_loaded() { return is_loaded.load(std::memory_order_acquire); }

StepRule learn_step(const Module& module, uintptr_t return_address) {
  // One byte back is inside the call, which matters when the call ends its function.
  FakeMachine machine{.module = module, .pc = return_address - 1};
  StepRule rule{.base = StepRule::kTooComplex};
  if (SpinLock* lock = libunwind_lock.get()) {
    const std::lock_guard hold(*lock);
    if (!in_use.exchange(true)) {
      rule = step_once(machine);
      in_use = false;
    }
  }
  rule.module = module.id;
  rule.is_python_interpreter = is_python_interpreter_loop(machine.function) ? 1 : 0;
  return rule;
}

}  // namespace vramtap::interpose
