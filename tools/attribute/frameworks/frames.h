// Recognises the frames of frameworks and CUDA libraries, so that origin.cpp can find the user's.
#pragma once

#include <algorithm>
#include <cctype>
#include <span>
#include <string>

#include "proto/ring/text.h"
#include "proto/trace/package.h"
#include "tools/attribute/frameworks/name_tests.h"
#include "tools/load/catalog.h"

namespace vramtap::tools {

using Frames = std::span<const Frame>;  // innermost first

struct CudaLibrary {
  std::string_view name;
  std::string_view module;    // how its file's name starts
  std::string_view function;  // how its functions start, for when it is linked statically
};
constexpr CudaLibrary kCudaLibraries[] = {
    {"NCCL", "libnccl", "nccl"},
    {"cuBLAS", "libcublas", "cublas"},
    {"cuDNN", "libcudnn", "cudnn"},
    {"cuFFT", "libcufft", "cufft"},
    {"cuSOLVER", "libcusolver", "cusolver"},
    {"cuSPARSE", "libcusparse", "cusparse"},
    {"cuRAND", "libcurand", "curand"},
    {"NVSHMEM", "libnvshmem", "nvshmem"},
};

// Inductor's code allocates its buffers itself, for kernels that fuse many operators.
inline bool is_in_compiled_graph(Frames frames) {
  return std::ranges::any_of(frames, [](const Frame& frame) {
    return frame.file.ends_with("/torch/_inductor/output_code.py");
  });
}

// Python's own library, a launcher in bin/, code that a compiler has generated, or a dry run's.
inline bool is_machinery(const Frame& frame) {
  const std::string_view file = frame.file;
  const bool is_launcher = folder_name(file).ends_with("/bin") && !file.ends_with(".py");
  return file.empty() || is_launcher ||
         contains_any(file,
                      {"/lib/python3", "/lib64/python3", "/torchinductor_", "/_vramtap_dry/"}) ||
         (file.starts_with('<') && !starts_with_any(file, {"<stdin", "<ipython", "<python-input"}));
}

inline bool is_cuda_runtime(const Frame& frame) {
  const std::string_view name = frame.function;
  const auto is_api = [&](std::string_view prefix) {
    return name.starts_with(prefix) && name.size() > prefix.size() &&
           std::isupper(static_cast<unsigned char>(name[prefix.size()])) != 0;
  };
  return is_api("cuda") || starts_with_any(name, {"libcudart", "__cudart", "cudart::"});
}

inline std::string_view find_package(Frames frames) {
  constexpr std::pair<std::string_view, std::string_view> kTitles[] = {
      {"numba", "Numba"},        {"numba_cuda", "Numba"}, {"triton", "Triton"},
      {"cuda", "cuda-python"},   {"torch", "PyTorch"},    {"cupy", "CuPy"},
      {"cupy_backends", "CuPy"}, {"jax_plugins", "JAX"}};
  // Python frames first: Numba reaches the driver through cuda-python's extension modules.
  for (const bool python : {true, false}) {
    for (const Frame& frame : frames) {
      const std::string_view package = package_of(python ? frame.file : frame.module);
      if (frame.python == python && !package.empty() && package != "nvidia") {
        const auto* known =
            std::ranges::find(kTitles, package, [](const auto& row) { return row.first; });
        return known != std::end(kTitles) ? known->second : package;
      }
    }
  }
  return {};
}

inline std::string_view find_cuda_library(Frames frames) {
  for (const Frame& frame : frames) {
    // A library further out than the framework's allocator got its memory from that pool.
    if (frame.python || file_name(frame.module).starts_with("libc10")) {
      break;
    }
    for (const CudaLibrary& library : kCudaLibraries) {
      if (file_name(frame.module).starts_with(library.module) ||
          frame.function.starts_with(library.function)) {
        return library.name;
      }
    }
  }
  return {};
}

// The operator's name: that of the Python binding, else that of the outermost dispatch.
inline std::string find_operator(Frames frames) {
  constexpr std::string_view kBinding = "torch::autograd::THPVariable_";
  constexpr std::string_view kDispatch = "at::_ops::";
  std::string_view bound;
  std::string_view dispatched;
  for (const Frame& frame : frames) {
    if (frame.function.starts_with(kBinding)) {
      bound = frame.function.substr(kBinding.size());
    } else if (frame.function.starts_with(kDispatch)) {
      dispatched = frame.function.substr(kDispatch.size());
    }
  }
  // Indexing has one binding for many operators.
  if (!bound.empty() && (dispatched.empty() || !starts_with_any(bound, {"getitem", "setitem"}))) {
    return std::string(bound.substr(0, bound.find(':')));
  }
  if (dispatched.empty() && is_in_compiled_graph(frames)) {
    return "compiled graph";
  }
  dispatched = dispatched.substr(0, dispatched.find(':'));
  // An overload is told by a capitalised suffix, as in add_Tensor.
  const size_t capital = dispatched.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return std::string(capital != std::string_view::npos && capital > 1
                         ? dispatched.substr(0, capital - 1)
                         : dispatched);
}

// A decorator or a dispatcher, whose name says nothing about what is being done.
inline bool is_plumbing(const Frame& frame) {
  return (is_machinery(frame) && package_of(frame.file).empty()) ||
         contains_any(frame.function, {"<locals>"}) ||
         contains_any(frame.file, {"/jax/_src/interpreters/", "/jax/_src/pjit.py",
                                   "/jax/_src/core.py", "/jax/_src/dispatch.py"}) ||
         starts_with_any(last_part(frame.function), {"_call_impl", "_wrapped_call_impl", "wrapper",
                                                     "_use_grad", "decorate_", "inner", "_fn"});
}

// The nodes of all functions written in Python have one type, so the name is taken from the frames.
inline std::string name_node(const Stack& stack) {
  constexpr std::string_view kMethod = ".backward";
  const Frames own = Frames(stack.frames).first(stack.own_frames);
  const auto method = std::ranges::find_if(own, [&](const Frame& frame) {
    return frame.python && frame.function.ends_with(kMethod) && frame.function != "Tensor.backward";
  });
  if (stack.node == "PyNode" && is_in_compiled_graph(own)) {
    return "CompiledFunctionBackward";
  }
  if (stack.node != "PyNode" || method == own.end()) {
    return std::string(stack.node);
  }
  return std::string(
             last_part(method->function.substr(0, method->function.size() - kMethod.size()))) +
         "Backward";
}

inline bool is_standard_native_code(const Frame& frame) {
  return starts_with_any(frame.function, {"std::", "thrust::", "cub::", "__libc_", "_start"});
}

inline bool is_cache_of_generated_code(std::string_view folder) {
  return contains_any(folder, {"/.cache/pyg/", "/.cache/huggingface/modules/"});
}

// False for a library that is built on a framework, such as transformers.
inline bool is_framework(std::string_view package) {
  return package == "torch" || package == "jax" || package == "cupy" || package == "tensorflow";
}

// True for a layer or a function of torch.nn, which is better named by its operator.
inline bool only_calls_an_operator(const Frame& frame) {
  return contains_any(frame.file,
                      {"/torch/nn/functional", "/torch/_tensor.py", "/torch/functional.py"}) ||
         (contains_any(frame.file, {"/torch/nn/modules/"}) &&
          last_part(frame.function) == "forward");
}

}  // namespace vramtap::tools
