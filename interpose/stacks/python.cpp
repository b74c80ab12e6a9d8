// Reading frames without the GIL is safe because a thread's frames change only while that thread
// runs Python, and they keep their code objects alive.
#include "interpose/stacks/python.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "interpose/loader/exports.h"
#include "interpose/process/per_process.h"
#include "interpose/stacks/code_generation.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/python_gc.h"
#include "interpose/stacks/python_interpreter.h"
#include "proto/ring/text.h"

namespace vramtap::interpose {
namespace {

constinit std::atomic<bool> python_setup_started = false;
constinit std::atomic<bool> python_was_found = false;

constinit PerProcess<Memo> code_ids;

// The code of torch.nn.Module.__call__, once a stack has shown it.
constinit std::atomic<ObjectPointer> module_call_code = nullptr;

// A bit for each code object that a walk has met, by a hash of its address.
constinit std::atomic<uint64_t> code_on_stacks[4096] = {};
using Deallocator = void(ObjectPointer);
constinit Deallocator* free_code = nullptr;

std::pair<std::atomic<uint64_t>&, uint64_t> bit_of(ObjectPointer code) {
  const uint64_t hash = key_for_word(reinterpret_cast<uintptr_t>(code));
  return {code_on_stacks[hash / 64 % std::size(code_on_stacks)], uint64_t{1} << hash % 64};
}

// The bit may also be that of code which lives on. The next generation's first walk sets it again.
void on_code_freed(ObjectPointer code) {
  if (const auto [word, bit] = bit_of(code); (word.load(std::memory_order_relaxed) & bit) != 0) {
    word &= ~bit;
    ++code_generation;
  }
  if (code == module_call_code.load(std::memory_order_relaxed)) {
    module_call_code = nullptr;
  }
  free_code(code);
}

// Takes the place of the code type's tp_dealloc. Otherwise each capture would have to read every
// frame's code object, and before 3.12 to hash its contents.
void watch_for_freed_code() {
  constexpr int kDeallocAfterHeader = 32;
  auto* slot =
      reinterpret_cast<Deallocator**>(static_cast<std::byte*>(const_cast<void*>(python.code_type)) +
                                      python.header_size + kDeallocAfterHeader);
  free_code = *slot;
  __atomic_store_n(slot, &on_code_freed, __ATOMIC_RELEASE);
}

struct CalledModules {
  Memo ids;
  std::atomic<uint32_t> last_id;
};
constinit PerProcess<CalledModules> called_modules;

struct GcFlag {
  ObjectPointer state;  // the thread state for which it was found
  const int* flag;
};
constinit thread_local GcFlag gc_flag{};
constinit thread_local ObjectPointer state_at_last_walk = nullptr;
// The frames of the two innermost calls of a module at the last key_for_python_stack(), then null.
constinit thread_local ObjectPointer module_frames[3] = {};

// Each frame leads to the next, so their cache misses would come one after another. Most frames are
// where they were at the last key, and these are prefetched together.
struct alignas(64) RecentFrames {
  std::atomic<size_t> count;
  std::atomic<ObjectPointer> all[64];
};
// By a hash of the thread. They are not thread-local, since dlopen has little room for that.
constinit RecentFrames recent_frames[32] = {};

ring::Bytes read_bytes(ObjectPointer bytes) {
  constexpr size_t kLongest = ring::kMaxDefinitionBytes - 3 * ring::kMaxNameBytes;
  return {bytes + python.header_size + 16,
          std::min(read<size_t>(bytes, python.header_size), kLongest)};
}

struct CodeContents {
  PythonString file;
  PythonString name;
  int32_t first_line;
  ring::Bytes line_table;
};

CodeContents read_code(ObjectPointer code) {
  const PythonLayout& layout = *python.layout;
  return {.file = read_str(read<ObjectPointer>(code, layout.code_file)),
          .name = read_str(read<ObjectPointer>(code, layout.code_name)),
          .first_line = read<int32_t>(code, layout.code_first_line),
          .line_table = read_bytes(read<ObjectPointer>(code, layout.code_line_table))};
}

// The address of a code object does not identify it, because addresses are reused all the time.
// From 3.12 each has a version number, which is 0 once the counter has run out. Without that
// number, the contents are hashed.
uint64_t key_for_code(ObjectPointer code) {
  const int version_at = python.layout->code_version;
  if (version_at != kAbsent && read<uint32_t>(code, version_at) != 0) {
    return Hash().add(reinterpret_cast<uintptr_t>(code), read<uint32_t>(code, version_at)).key();
  }
  const CodeContents contents = read_code(code);
  Hash hash;
  hash.add(contents.first_line).add(contents.file.bytes).add(contents.name.bytes);
  // Generated functions have line tables of many kilobytes. For those, only the address, the size
  // and both ends are hashed.
  constexpr size_t kEnds = 256;
  const ring::Bytes table = contents.line_table;
  if (table.size() <= 2 * kEnds) {
    return hash.add(table).key();
  }
  hash.add(reinterpret_cast<uintptr_t>(table.data()), table.size());
  return hash.add(table.first(kEnds)).add(table.last(kEnds)).key();
}

// From PyTorch 2.1. Before, `self` is a cell in the only frame that every call has.
void note_if_module_call(ObjectPointer code, const CodeContents& contents) {
  if (contents.name.ascii().ends_with("_wrapped_call_impl") &&
      contents.file.ends_with("/torch/nn/modules/module.py")) {
    module_call_code = code;
  }
}

uint32_t id_for_code(Recording& recording, Memo& ids, ObjectPointer code) {
  const CodeContents contents = read_code(code);
  if (module_call_code.load(std::memory_order_relaxed) == nullptr) {
    note_if_module_call(code, contents);
  }
  const uint64_t key = key_for_code(code);
  if (const uint64_t known = ids.find(key)) {
    return static_cast<uint32_t>(known);
  }
  // The collector decodes the line table: PyCode_Addr2Line may take a lock.
  const ring::CodeHead head{.file_bytes = static_cast<uint32_t>(contents.file.bytes.size()),
                            .name_bytes = static_cast<uint32_t>(contents.name.bytes.size()),
                            .first_line = contents.first_line,
                            .file_width = contents.file.width,
                            .name_width = contents.name.width,
                            .python_minor = static_cast<uint16_t>(python.layout->minor)};
  const uint32_t id = recording.define(
      ring::Definition::kCode,
      {ring::bytes_of(head), contents.file.bytes, contents.name.bytes, contents.line_table});
  if (id != 0) {
    ids.remember(key, id);
  }
  return id;
}

bool is_interpreters_own(ObjectPointer frame) {
  const int owner_at = python.layout->frame_owner;
  return owner_at != kAbsent && read<uint8_t>(frame, owner_at) >= kFirstInternalFrameOwner;
}

// Null for the interpreter's own entry frames.
ObjectPointer code_of(ObjectPointer frame) {
  const PythonLayout& layout = *python.layout;
  if (is_interpreters_own(frame)) {
    return nullptr;
  }
  const ObjectPointer code = untagged(read<uintptr_t>(frame, layout.frame_code));
  return code != nullptr && read<const void*>(code, python.header_size - 8) == python.code_type
             ? code
             : nullptr;
}

// Nothing for a frame that is still being set up.
std::optional<uint32_t> bytecode_offset(ObjectPointer frame, ObjectPointer code) {
  constexpr uint8_t kOwnedByGenerator = 1;
  constexpr int kInstructionBytes = 2;
  const PythonLayout& layout = *python.layout;
  if (layout.code_bytecode == kAbsent) {
    const int32_t last = std::max(read<int32_t>(frame, layout.frame_position), 0);
    return last * (layout.minor == 9 ? 1 : kInstructionBytes);
  }
  ObjectPointer start = code + layout.code_bytecode;
  if (layout.code_copies != kAbsent) {
    start = read<ObjectPointer>(read<ObjectPointer>(code, layout.code_copies),
                                8 + 8 * read<int32_t>(frame, layout.frame_copy_index));
  }
  const ptrdiff_t offset = read<ObjectPointer>(frame, layout.frame_position) - start;
  if (read<uint8_t>(frame, layout.frame_owner) != kOwnedByGenerator &&
      offset < ptrdiff_t{kInstructionBytes} * read<int32_t>(code, layout.code_first_traceable)) {
    return std::nullopt;
  }
  return static_cast<uint32_t>(std::max<ptrdiff_t>(offset, 0));
}

ObjectPointer innermost_frame() {
  const ObjectPointer state = python.is_finalizing() == 0 ? python.this_thread() : nullptr;
  state_at_last_walk = state;
  const ObjectPointer frame =
      state != nullptr ? read<ObjectPointer>(state, python.layout->state_frame) : nullptr;
  return frame != nullptr && python.layout->cframe_frame != kAbsent
             ? read<ObjectPointer>(frame, python.layout->cframe_frame)
             : frame;
}

ObjectPointer innermost_function_frame() {
  const bool has_layout =
      python_was_found.load(std::memory_order_acquire) && python.layout != nullptr;
  ObjectPointer frame = has_layout ? innermost_frame() : nullptr;
  while (frame != nullptr && is_interpreters_own(frame)) {
    frame = read<ObjectPointer>(frame, python.layout->frame_previous);
  }
  return frame;
}

// The offsets that a key needs, copied so that they stay in registers.
struct FrameFields {
  int previous = python.layout->frame_previous;
  int code = python.layout->frame_code;
  int position = python.layout->frame_position;
  uint64_t position_mask = python.layout->code_bytecode == kAbsent ? UINT32_MAX : UINT64_MAX;

  [[nodiscard]] uint64_t hash(ObjectPointer frame, uint64_t salt) const {
    return folded_product(read<uint64_t>(frame, code) ^ salt ^ 0xa0761d6478bd642f,
                          (read<uint64_t>(frame, position) & position_mask) ^ 0xe7037ed1a0b428db);
  }
};

// The frame's `self` keeps it alive.
uintptr_t module_called_in(ObjectPointer frame) {
  return frame != nullptr
             ? reinterpret_cast<uintptr_t>(untagged(read<uintptr_t>(frame, python.frame_locals)))
             : 0;
}

ObjectPointer next_module_frame(ObjectPointer frame) {
  const ObjectPointer wanted = module_call_code.load(std::memory_order_relaxed);
  do {
    frame = read<ObjectPointer>(frame, python.layout->frame_previous);
  } while (frame != nullptr && (wanted == nullptr || code_of(frame) != wanted));
  return frame;
}

ring::NnModuleHead head_of_module(ObjectPointer frame) {
  const uintptr_t address = module_called_in(frame);
  return {address,
          read<uintptr_t>(reinterpret_cast<ObjectPointer>(address), python.header_size - 8)};
}

// A dead module's address is reused, so its type and its caller are part of the key.
uint64_t key_for_module(ObjectPointer frame, ObjectPointer outer_frame) {
  const ring::NnModuleHead head = head_of_module(frame);
  return Hash().add(head.address, head.type).add(module_called_in(outer_frame)).key();
}

[[gnu::cold, gnu::noinline]] uint32_t define_module(Recording& recording, ObjectPointer frame,
                                                    int depth) {
  constexpr int kDeepest = 32;
  const KeepErrno keep;
  CalledModules* known = called_modules.get();
  if (known == nullptr || frame == nullptr || module_called_in(frame) == 0) {
    return 0;
  }
  const ObjectPointer outer = next_module_frame(frame);
  const uint64_t key = key_for_module(frame, outer);
  if (const uint64_t id = known->ids.find(key); id != 0 || known->last_id >= kLastCalledModule) {
    return static_cast<uint32_t>(id);
  }
  ring::NnModuleHead head = head_of_module(frame);
  head.outer = depth < kDeepest ? define_module(recording, outer, depth + 1) : 0;
  const uint32_t id = ++known->last_id;
  if (id > kLastCalledModule ||
      !recording.define_as(ring::Definition::kNnModule, id, {ring::bytes_of(head)})) {
    return 0;
  }
  known->ids.remember(key, id);
  return id;
}

[[gnu::cold, gnu::noinline]] void find_gc_flag(ObjectPointer state) {
  const KeepErrno keep;
  gc_flag = {state, find_gc_running_flag(python.layout->minor, python.runtime, state)};
}

const PythonLayout* layout_for(std::string_view version, bool free_threaded) {
  for (const PythonLayout& layout : kPythonLayouts) {
    Text<16> prefix;
    (prefix << "3.").number(layout.minor) << '.';
    if (version.starts_with(prefix.view()) && layout.free_threaded == free_threaded) {
      return &layout;
    }
  }
  return nullptr;
}

}  // namespace

void find_python() {
  if (python_setup_started) {
    return;
  }
  const auto version = reinterpret_cast<const char* (*)()>(find_anywhere("Py_GetVersion"));
  if (version == nullptr || python_setup_started.exchange(true)) {
    return;
  }
  void* finalizing = find_anywhere("Py_IsFinalizing");  // from 3.13
  finalizing = finalizing != nullptr ? finalizing : find_anywhere("_Py_IsFinalizing");
  const bool free_threaded = find_anywhere("_Py_MergeZeroLocalRefcount") != nullptr;
  python = {.layout = layout_for(version(), free_threaded),
            .header_size = free_threaded ? 32 : 16,
            .this_thread = reinterpret_cast<ObjectPointer (*)()>(
                find_anywhere("PyGILState_GetThisThreadState")),
            .is_finalizing = reinterpret_cast<int (*)()>(finalizing),
            .code_type = find_anywhere("PyCode_Type"),
            .loop = reinterpret_cast<uintptr_t>(find_anywhere("_PyEval_EvalFrameDefault")),
            .runtime = static_cast<ObjectPointer>(find_anywhere("_PyRuntime"))};
  // Debug builds are untested, and up to 3.12 one that traces references has a larger header.
  const bool traces_references = python.layout != nullptr && python.layout->minor <= 12 &&
                                 find_anywhere("_Py_ForgetReference") != nullptr;
  if (python.this_thread == nullptr || python.is_finalizing == nullptr ||
      python.code_type == nullptr || traces_references ||
      find_anywhere("_Py_NegativeRefcount") != nullptr) {
    python.layout = nullptr;
  }
  if (python.layout != nullptr) {
    python.frame_locals = object_layout_of(*python.layout).frame_locals;
    watch_for_freed_code();
  }
  python_was_found.store(true, std::memory_order_release);
}

void forget_unloaded_python() {
  if (python_was_found && python.code_type != nullptr && !is_mapped(python.code_type)) {
    python_was_found = false;
    module_call_code = nullptr;
    ++code_generation;
    python_setup_started = false;
  }
}

bool is_python_interpreter_loop(uintptr_t function) {
  return python_was_found.load(std::memory_order_acquire) && function != 0 &&
         function == python.loop;
}

bool has_python() { return python_was_found.load(std::memory_order_acquire); }

uint32_t id_for_called_module(Recording& recording) {
  if (module_called_in(module_frames[0]) == 0) {
    return 0;
  }
  const CalledModules* known = called_modules.peek();
  const uint64_t id =
      known != nullptr ? known->ids.find(key_for_module(module_frames[0], module_frames[1])) : 0;
  return id != 0 ? static_cast<uint32_t>(id) : define_module(recording, module_frames[0], 0);
}

bool python_gc_is_running() {
  if (state_at_last_walk != gc_flag.state) {
    find_gc_flag(state_at_last_walk);
  }
  return gc_flag.flag != nullptr && __atomic_load_n(gc_flag.flag, __ATOMIC_RELAXED) == 1;
}

[[gnu::hot]] uint64_t key_for_python_frame() {
  const ObjectPointer frame = innermost_function_frame();
  return frame != nullptr ? Hash().add(FrameFields().hash(frame, 0)).key() : 0;
}

[[gnu::hot, gnu::noinline, gnu::flatten]] uint64_t key_for_python_stack() {
  // Besides the frames that a stack shows, there are at most two of the interpreter's for each.
  constexpr uint64_t kMostFrames = 3 * ring::kMaxPythonFrames;
  constexpr uint64_t kSaltStep = 0x9e3779b97f4a7c15;
  module_frames[0] = nullptr;
  ObjectPointer frame = innermost_function_frame();
  if (frame == nullptr) {
    return 0;
  }
  const FrameFields fields;
  const ObjectPointer module_call = module_call_code.load(std::memory_order_relaxed);
  // A sum, so that no frame's hash waits for another's. The salt gives it their order.
  uint64_t sum = 0;
  uint64_t salt = 0;
  RecentFrames& recent =
      recent_frames[key_for_word(reinterpret_cast<uintptr_t>(state_at_last_walk)) %
                    std::size(recent_frames)];
  for (const auto& one : std::span(recent.all, recent.count.load(std::memory_order_relaxed))) {
    const ObjectPointer earlier = one.load(std::memory_order_relaxed);
    __builtin_prefetch(earlier + fields.previous);
    __builtin_prefetch(earlier + fields.position);
  }
  size_t depth = 0;
  const auto step = [&] {
    recent.all[depth++ % std::size(recent.all)].store(frame, std::memory_order_relaxed);
    sum += fields.hash(frame, salt += kSaltStep);
    frame = read<ObjectPointer>(frame, fields.previous);
    return frame != nullptr && depth != kMostFrames;
  };
  bool has_more = true;
  size_t modules = 0;
  for (; has_more && modules < 2 && module_call != nullptr; has_more = step()) {
    // With no branch, since which frames these are cannot be predicted.
    module_frames[modules] = frame;
    modules += untagged(read<uintptr_t>(frame, fields.code)) == module_call ? 1 : 0;
  }
  module_frames[modules] = nullptr;
  while (has_more) {
    has_more = step();
  }
  recent.count.store(std::min(depth, std::size(recent.all)), std::memory_order_relaxed);
  return Hash().add(sum, code_generation.load(std::memory_order_relaxed)).key();
}

void walk_python_stack(Recording& recording, PythonFrames& frames) {
  if (!python_was_found.load(std::memory_order_acquire)) {
    return;
  }
  Memo* ids = code_ids.get();
  if (python.layout == nullptr || ids == nullptr) {
    recording.note(
        "Stacks have no Python frames: vramtap reads release builds of CPython 3.9 to 3.15 only.");
    return;
  }
  // An interpreter that shuts down frees the frames of its daemon threads, so check before each
  // frame.
  for (ObjectPointer frame = innermost_frame();
       frame != nullptr && !frames.full() && python.is_finalizing() == 0;) {
    const ObjectPointer code = code_of(frame);
    const std::optional<uint32_t> offset =
        code != nullptr ? bytecode_offset(frame, code) : std::nullopt;
    frame = read<ObjectPointer>(frame, python.layout->frame_previous);
    if (const auto [word, bit] = bit_of(code); code != nullptr && (word & bit) == 0) {
      word |= bit;
    }
    if (offset) {
      frames.add(ring::python_frame(id_for_code(recording, *ids, code), *offset));
    }
  }
  key_for_python_stack();  // the walk may have met its first module
}

}  // namespace vramtap::interpose
