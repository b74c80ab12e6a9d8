// What the Python side of a dry run calls, through ctypes. python/_vramtap_dry/native.py mirrors
// it.
#include <vector>

#include "interpose/null_device/dry/accumulators.h"
#include "interpose/null_device/facts.h"
#include "interpose/null_device/libraries/nccl.h"
#include "interpose/null_device/runtime/copies.h"
#include "interpose/null_device/runtime/usage.h"

// From Python's stable ABI. They are weak, since this library is loaded into other programs too.
struct PyObject;
struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* arguments, PyObject* keywords);
  int flags;
  const char* documentation;
};
extern "C" {
[[gnu::weak]] PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject* self, PyObject* module);
[[gnu::weak]] PyObject* PyObject_Call(PyObject*, PyObject* arguments, PyObject* keywords);
[[gnu::weak]] PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
[[gnu::weak]] PyObject* PyTuple_GetItem(PyObject*, ssize_t index);
[[gnu::weak]] void PyErr_Fetch(PyObject** type, PyObject** value, PyObject** traceback);
[[gnu::weak]] void PyErr_Restore(PyObject* type, PyObject* value, PyObject* traceback);
[[gnu::weak]] void Py_DecRef(PyObject*);
}

namespace null_device {
namespace {

// The values that the operators in progress on this thread are looking at.
thread_local std::vector<std::shared_ptr<const std::byte>> lent_values;

// `plan` is (kernel, arguments, keywords, finish).
PyObject* carry_out(PyObject* plan) {
  PyObject* result =
      PyObject_Call(PyTuple_GetItem(plan, 0), PyTuple_GetItem(plan, 1), PyTuple_GetItem(plan, 2));
  if (result == nullptr) {
    return nullptr;
  }
  PyObject* finished = PyObject_CallFunctionObjArgs(PyTuple_GetItem(plan, 3), result, nullptr);
  Py_DecRef(result);
  return finished;
}

// This is native so that no Python frame of ours is on the stack while the kernel allocates: the
// trace then has the same lines and operators as on a real card. `self` is (prepare, set_compiler,
// None), where set_compiler turns torch.compile's hook off, so that it does not compile our code.
PyObject* call_operator(PyObject* self, PyObject* arguments, PyObject* keywords) {
  PyObject* set_compiler = PyTuple_GetItem(self, 1);
  PyObject* compiler =
      PyObject_CallFunctionObjArgs(set_compiler, PyTuple_GetItem(self, 2), nullptr);
  if (compiler == nullptr) {
    return nullptr;
  }
  const InOperator in_operator;
  const size_t lent_before = lent_values.size();
  const std::optional<DictatedCount> outer_count = dictated_count;

  PyObject* plan = PyObject_Call(PyTuple_GetItem(self, 0), arguments, keywords);
  PyObject* result = plan != nullptr ? carry_out(plan) : nullptr;

  PyObject* error[3] = {};
  PyErr_Fetch(&error[0], &error[1], &error[2]);
  Py_DecRef(plan);
  dictated_count = outer_count;
  lent_values.resize(lent_before);
  Py_DecRef(PyObject_CallFunctionObjArgs(set_compiler, compiler, nullptr));
  Py_DecRef(compiler);
  PyErr_Restore(error[0], error[1], error[2]);
  return result;
}

}  // namespace

extern "C" {

PyObject* vramtap_dry_wrap(PyObject* parts) {
  constexpr int kArgumentsAndKeywords = 3;
  static PyMethodDef method{"operator", call_operator, kArgumentsAndKeywords, nullptr};
  return PyCFunction_NewEx(&method, parts, nullptr);
}

int vramtap_dry_quality(const void* address, size_t bytes) {
  return static_cast<int>(quality_of(address, bytes));
}

// They stay until the operator is over.
const void* vramtap_dry_lend(const void* address, size_t bytes) {
  return lent_values.emplace_back(read_values(address, bytes).bytes).get();
}

void vramtap_dry_write(const void* address, const void* source, size_t bytes, int quality) {
  write_values(address, source, bytes, static_cast<Quality>(quality));
}

void vramtap_dry_clear(const void* address, size_t bytes) {
  write_zeros(address, bytes);
  on_cleared(address, bytes);
}

// The driver calls this one.
void vramtap_dry_launched() { on_launch(); }

void vramtap_dry_doubt(const void* address, size_t bytes) { doubt_values(address, bytes); }

void vramtap_dry_dictate(int64_t count, int quality) {
  dictated_count = {count, static_cast<Quality>(quality)};
}

void vramtap_dry_share(const void* address, cudaStream_t stream) {
  on_block_shared(address, stream);
}

void vramtap_dry_usage(Usage* out) { *out = end_step(); }

void vramtap_dry_next_group(int ranks, bool is_gloo) { describe_next_group(ranks, is_gloo); }

void vramtap_dry_unmodelled(const char* name) { note_unmodelled(name); }

void vramtap_dry_stopped(uint64_t steps, bool was_steady, const char* unit) {
  note({.kind = was_steady ? DryFactKind::kStoppedWhenSteady : DryFactKind::kStoppedAsAsked,
        .number = steps},
       unit);
}

}  // extern "C"
}  // namespace null_device
