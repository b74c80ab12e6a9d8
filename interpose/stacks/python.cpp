// Reading frames without the GIL is safe because a thread's frames change only while that thread
// runs Python, and they keep their code objects alive.
#include "interpose/stacks/python.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "interpose/loader/exports.h"
#include "interpose/process/per_process.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/python_gc.h"
#include "interpose/stacks/python_interpreter.h"
#include "proto/ring/text.h"

namespace vramtap::interpose {
namespace {

constinit std::atomic<bool> python_setup_started = false;
constinit std::atomic<bool> python_was_found = false;

constinit PerProcess<Memo> code_ids;

// The code of torch.nn.Module.__call__, once a stack has shown it. Its name guards against another
// code object at the same address.
constinit std::atomic<ObjectPointer> module_call_code = nullptr;
constinit std::atomic<ObjectPointer> module_call_name = nullptr;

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
    module_call_name = read<ObjectPointer>(code, python.layout->code_name);
    module_call_code = code;
  }
}

uint32_t id_for_code(Recording& recording, Memo& ids, ObjectPointer code) {
  const uint64_t key = key_for_code(code);
  if (const uint64_t known = ids.find(key)) {
    return static_cast<uint32_t>(known);
  }
  // The collector decodes the line table: PyCode_Addr2Line may take a lock.
  const CodeContents contents = read_code(code);
  note_if_module_call(code, contents);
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

// Null for the interpreter's own entry frames.
ObjectPointer code_of(ObjectPointer frame) {
  const PythonLayout& layout = *python.layout;
  if (layout.frame_owner != kAbsent &&
      read<uint8_t>(frame, layout.frame_owner) >= kFirstInternalFrameOwner) {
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

// Moves `frame` outwards past the next call of a torch.nn.Module, and returns that module. The
// frame's `self` keeps it alive.
ObjectPointer next_called_module(ObjectPointer& frame) {
  const PythonLayout& layout = *python.layout;
  const ObjectPointer wanted = module_call_code.load(std::memory_order_relaxed);
  while (frame != nullptr) {
    const ObjectPointer inner = frame;
    frame = read<ObjectPointer>(inner, layout.frame_previous);
    if (untagged(read<uintptr_t>(inner, layout.frame_code)) == wanted && code_of(inner) == wanted &&
        read<ObjectPointer>(wanted, layout.code_name) ==
            module_call_name.load(std::memory_order_relaxed)) {
      return untagged(read<uintptr_t>(inner, object_layout_of(layout).frame_locals));
    }
  }
  return nullptr;
}

// A dead module's address is reused, so its type and its caller are part of the key.
uint32_t id_for_module(Recording& recording, CalledModules& known, ObjectPointer frame, int depth) {
  constexpr int kDeepest = 32;
  const ObjectPointer module = next_called_module(frame);
  if (module == nullptr) {
    return 0;
  }
  ring::NnModuleHead head{.address = reinterpret_cast<uintptr_t>(module),
                          .type = read<uintptr_t>(module, python.header_size - 8)};
  ObjectPointer further = frame;
  const auto outer = reinterpret_cast<uintptr_t>(next_called_module(further));
  const uint64_t key = Hash().add(head.address, head.type).add(outer).key();
  if (const uint64_t id = known.ids.find(key)) {
    return static_cast<uint32_t>(id);
  }
  if (known.last_id >= kLastCalledModule) {
    return 0;
  }
  head.outer = depth < kDeepest ? id_for_module(recording, known, frame, depth + 1) : 0;
  const uint32_t id = ++known.last_id;
  if (id > kLastCalledModule ||
      !recording.define_as(ring::Definition::kNnModule, id, {ring::bytes_of(head)})) {
    return 0;
  }
  known.ids.remember(key, id);
  return id;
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
  python_was_found.store(true, std::memory_order_release);
}

void forget_unloaded_python() {
  if (python_was_found && python.code_type != nullptr && !is_mapped(python.code_type)) {
    python_was_found = false;
    module_call_code = nullptr;
    python_setup_started = false;
  }
}

bool is_python_interpreter_loop(uintptr_t function) {
  return python_was_found.load(std::memory_order_acquire) && function != 0 &&
         function == python.loop;
}

bool has_python() { return python_was_found.load(std::memory_order_acquire); }

uint32_t id_for_called_module(Recording& recording) {
  CalledModules* known =
      module_call_code.load(std::memory_order_relaxed) != nullptr ? called_modules.get() : nullptr;
  return known != nullptr ? id_for_module(recording, *known, innermost_frame(), 0) : 0;
}

bool python_gc_is_running() {
  const ObjectPointer state = state_at_last_walk;
  if (state != nullptr && state != gc_flag.state) {
    gc_flag = {state, find_gc_running_flag(python.layout->minor, python.runtime, state)};
  }
  return state != nullptr && gc_flag.flag != nullptr &&
         __atomic_load_n(gc_flag.flag, __ATOMIC_RELAXED) == 1;
}

uint64_t key_for_python_stack() {
  if (!python_was_found.load(std::memory_order_acquire) || python.layout == nullptr) {
    return 0;
  }
  const PythonLayout layout = *python.layout;
  Hash hash;
  size_t count = 0;
  for (ObjectPointer frame = innermost_frame(); frame != nullptr && count < ring::kMaxPythonFrames;
       frame = read<ObjectPointer>(frame, layout.frame_previous)) {
    const ObjectPointer code = code_of(frame);
    if (code == nullptr) {
      continue;
    }
    // From 3.12 the position is an address inside the code object, and the version identifies that
    // object.
    const uint32_t version =
        layout.code_version != kAbsent ? read<uint32_t>(code, layout.code_version) : 0;
    if (version != 0) {
      hash.add(read<uintptr_t>(frame, layout.frame_position), version);
    } else {
      hash.add(key_for_code(code), bytecode_offset(frame, code).value_or(UINT32_MAX));
    }
    ++count;
  }
  return count != 0 ? hash.key() : 0;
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
    if (offset) {
      frames.add(ring::python_frame(id_for_code(recording, *ids, code), *offset));
    }
  }
}

}  // namespace vramtap::interpose
