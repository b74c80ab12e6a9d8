// Where CPython keeps the fields that the stack walker reads, as byte offsets on x86-64. They are
// the same in all patch releases of a version. tests/e2e/test_python_stacks.py checks each row on a
// real build, except free-threaded 3.15, which is taken from its headers.
#pragma once

#include <cstdint>
#include <iterator>

namespace vramtap::interpose {

inline constexpr int kAbsent = -1;
// A frame with this owner or a later one is an entry of the interpreter, and runs no function.
inline constexpr uint8_t kFirstInternalFrameOwner = 3;

struct PythonLayout {
  int minor;
  bool free_threaded;

  // The thread state: the current frame, or in 3.11 and 3.12 the C frame that points to it.
  int state_frame;
  int cframe_frame;

  // A frame. Before 3.11 its position is an int; from then on, a pointer into the bytecode.
  int frame_previous;
  int frame_code;
  int frame_position;
  int frame_owner;
  int frame_copy_index;  // which per-thread copy of the bytecode it runs

  // A code object.
  int code_file;
  int code_name;  // the qualified name, from 3.11
  int code_first_line;
  int code_line_table;
  int code_bytecode;
  int code_first_traceable;
  int code_version;
  int code_copies;

  // A str, after the object header: where the characters of a compact one start.
  int ascii_data;
  int wide_data;
  int kind_shift;  // of the kind in its state word; the compact and ascii bits follow the kind
};

// clang-format off
inline constexpr PythonLayout kPythonLayouts[] = {
    //           state       frame                   code                                       str
    { 9, false,  24, -1,     24, 32, 104, -1, -1,    104, 112, 40, 120,  -1,  -1,  -1,  -1,     32, 56, 2},
    {10, false,  24, -1,     24, 32,  96, -1, -1,    104, 112, 40, 120,  -1,  -1,  -1,  -1,     32, 56, 2},
    {11, false,  56,  8,     48, 32,  56, 69, -1,    112, 128, 72, 136, 184, 168,  -1,  -1,     32, 56, 2},
    {12, false,  56,  0,      8,  0,  56, 70, -1,    112, 128, 68, 136, 192, 176,  92,  -1,     24, 40, 2},
    {13, false,  72, -1,      8,  0,  56, 70, -1,    112, 128, 68, 136, 200, 184,  92,  -1,     24, 40, 2},
    {13, true,   72, -1,      8,  0,  56, 70, -1,    128, 144, 84, 152, 216, 200, 108,  -1,     24, 40, 2},
    {14, false,  72, -1,      8,  0,  56, 74, -1,    112, 128, 68, 136, 208, 192,  92,  -1,     24, 40, 2},
    {14, true,   72, -1,      8,  0,  56, 78, 72,    128, 144, 84, 152, 232, 208, 108, 224,     24, 40, 8},
    {15, false,  72, -1,      8,  0,  56, 74, -1,    112, 128, 68, 136, 208, 192,  92,  -1,     24, 40, 2},
    {15, true,   72, -1,      8,  0,  56, 78, 72,    128, 144, 84, 152, 232, 208, 108, 224,     24, 40, 8},
};
// clang-format on

// What a census reads besides. Offsets into an object count from the end of its header, so one row
// serves both builds of a version. tests/e2e/test_retainers.py checks each row.
struct PythonObjectLayout {
  int minor;
  int state_exceptions;  // of the thread state: the innermost entry of those being handled
  int exception_value;   // of such an entry
  int exception_previous;
  int frame_globals;
  int frame_locals;
  int generator_frame;
  int code_argument_count;
  int code_local_names;  // before 3.11, the first of three tuples: locals, free variables, cells
  int function_code;
  int function_defaults;
  int function_closure;
  int tuple_items;
  // Objects' addresses are at least 2 to this power apart. In 3.12 all of an instance but 16 bytes
  // lies before its address.
  int spacing_bits;
};

// clang-format off
inline constexpr PythonObjectLayout kPythonObjectLayouts[] = {
    //   exceptions      frame      generator  code        function        tuple  spacing
    { 9, 144, 8, 24,     48, 360,   -1,         0, 56,      0, 16, 32,      8,     5},
    {10, 144, 8, 24,     48, 352,   -1,         0, 56,     32, 40, 56,      8,     5},
    {11, 120, 0,  8,      8,  72,   64,        40, 80,     32, 40, 56,      8,     5},
    {12, 104, 0,  8,     24,  72,   56,        36, 80,     32, 40, 56,      8,     4},
    {13, 120, 0,  8,     24,  72,   56,        36, 80,     32, 40, 56,      8,     5},
    {14, 120, 0,  8,     24,  80,   56,        36, 80,     32, 40, 56,     16,     5},
    {15, 144, 0,  8,     24,  80,   56,        36, 80,     32, 40, 56,     16,     5},
};
// clang-format on

constexpr const PythonObjectLayout& object_layout_of(const PythonLayout& layout) {
  return kPythonObjectLayouts[layout.minor - kPythonObjectLayouts[0].minor];
}
static_assert(object_layout_of(std::end(kPythonLayouts)[-1]).minor ==
              std::end(kPythonLayouts)[-1].minor);

}  // namespace vramtap::interpose
