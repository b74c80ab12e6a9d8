#include "tools/attribute/frameworks/roles.h"

#include "tools/attribute/frameworks/frames.h"
#include "tools/attribute/frameworks/name_tests.h"

namespace vramtap::tools {
namespace {

struct Rule {
  std::string_view file;      // part of the path
  std::string_view function;  // how the name starts; empty for any
  Role role;
};

// The innermost Python frame that matches any row decides, so that a forward pass which a closure
// runs inside optimizer.step() is still a forward pass. For one frame, the first row wins.
constexpr Rule kRules[] = {
    {"/torch/autograd/graph.py", "_engine_run_backward", Role::kPlain},
    {"/torch/autograd/__init__.py", "", Role::kPlain},
    {"", "closure", Role::kPlain},
    {"", "training_step", Role::kPlain},
    {"/torch/nn/init.py", "", Role::kScratch},
    {"/torch/nn/utils/clip_grad.py", "", Role::kScratch},
    {"/torch/amp/grad_scaler.py", "", Role::kScratch},
    {"/torch/nn/modules/module.py", "_call_impl", Role::kForward},
    {"/torch/_inductor/output_code.py", "__call__", Role::kForward},
    {"/torch/utils/checkpoint.py", "recompute_fn", Role::kForward},
    {"/torch/nn/modules/module.py", "_apply", Role::kModelSetUp},
    {"/torch/nn/modules/", "__init__", Role::kModelSetUp},
    {"/torch/nn/parameter.py", "", Role::kModelSetUp},
    {"/torch/optim/", "_init_group", Role::kOptimizerState},
    {"/torch/optim/", "__init__", Role::kOptimizerState},
    {"/torch/optim/", "load_state_dict", Role::kOptimizerState},
    {"/torch/optim/", "", Role::kOptimizer},
    {"/torch/serialization.py", "", Role::kFileLoad},
    {"/safetensors/", "", Role::kFileLoad},
    {"/_fsdp_collectives.py", "foreach_reduce", Role::kGradientReduce},
    {"/_fsdp_collectives.py", "foreach_all_gather", Role::kCommunication},
    {"/_fsdp_param.py", "to_accumulated_grad", Role::kGradientReduce},
    {"/_fsdp_param.py", "", Role::kModelSetUp},
    {"/_fsdp_init.py", "", Role::kModelSetUp},
    {"/fsdp/_flat_param.py", "", Role::kModelSetUp},
    {"/fsdp/_init_utils.py", "", Role::kModelSetUp},
    {"/torch/distributed/distributed_c10d.py", "", Role::kCommunication},
    {"/transformers/modeling_utils.py", "caching_allocator_warmup", Role::kScratch},
    {"/transformers/core_model_loading.py", "", Role::kModelSetUp},
    {"/accelerate/utils/modeling.py", "set_module_tensor_to_device", Role::kModelSetUp},
    {"/transformers/models/", "__init__", Role::kModelSetUp},
    {"/torchvision/models/", "__init__", Role::kModelSetUp},
    {"/timm/", "__init__", Role::kModelSetUp},
    {"/peft/", "inject_adapter", Role::kModelSetUp},
    {"", "create_weights", Role::kModelSetUp},
    {"/model_loader/", "", Role::kModelSetUp},
    {"/model_executor/models/", "__init__", Role::kModelSetUp},
    {"", "from_pretrained", Role::kModelSetUp},
};

bool has_native(Frames frames, Words parts) {
  return std::ranges::any_of(frames, [&](const Frame& frame) {
    return !frame.python && contains_any(frame.function, parts);
  });
}

bool has_python(Frames frames, std::string_view function) {
  return std::ranges::any_of(frames, [&](const Frame& frame) {
    return frame.python && last_part(frame.function) == function;
  });
}

// Null if there is none.
const Rule* rule_for(const Frame& frame) {
  const std::string_view function = last_part(frame.function);
  const Rule* rule = std::ranges::find_if(kRules, [&](const Rule& row) {
    return function.starts_with(row.function) && contains_any(frame.file, {row.file});
  });
  return rule != std::end(kRules) ? rule : nullptr;
}

Role role_in_python(Frames frames) {
  for (const Frame& frame : frames) {
    if (const Rule* rule = frame.python ? rule_for(frame) : nullptr) {
      // What from_pretrained reads from a file is the model itself.
      return rule->role == Role::kFileLoad && has_python(frames, "from_pretrained")
                 ? Role::kModelSetUp
                 : rule->role;
    }
  }
  return Role::kPlain;
}

Role role_of(Frames frames, const Origin& origin) {
  if (!origin.asked_by.empty()) {
    return origin.asked_by == "NCCL" || origin.asked_by == "NVSHMEM" ? Role::kCommunication
                                                                     : Role::kWorkspace;
  }
  if (has_native(frames,
                 {"Workspace", "_workspace", "run_conv_plan", "generate_and_filter_plans"})) {
    return Role::kWorkspace;
  }
  return has_native(frames, {"c10d::"}) ? Role::kCommunication : role_in_python(frames);
}

}  // namespace

Activity activity_of(const Stack& stack, const Origin& origin) {
  const Frames own = Frames(stack.frames).first(stack.own_frames);
  return {
      .role = role_of(own, origin),
      .in_backward = !stack.node.empty() ||
                     has_native(own, {"Engine::execute", "Engine::thread_main", "GraphTask"}),
      .is_kv_cache = std::ranges::any_of(
          own,
          [](const Frame& frame) { return frame.file.ends_with("/transformers/cache_utils.py"); }),
      .is_probe = has_native(own, {"::cacheInfo", "run_conv_plan", "generate_and_filter_plans",
                                   "try_plans", "try_configs", "AlgoIterator", "Autotun"})};
}

}  // namespace vramtap::tools
