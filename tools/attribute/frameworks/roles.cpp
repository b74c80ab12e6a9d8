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

bool has_python(Frames frames, std::string_view function) {
  return std::ranges::any_of(frames, [&](const Frame& frame) {
    return frame.python && last_part(frame.function) == function;
  });
}

std::optional<Role> role_of(const Frame& frame) {
  const std::string_view function = last_part(frame.function);
  const Rule* rule = std::ranges::find_if(kRules, [&](const Rule& row) {
    return function.starts_with(row.function) && contains_any(frame.file, {row.file});
  });
  return rule != std::end(kRules) ? std::optional(rule->role) : std::nullopt;
}

}  // namespace

ActivityReader::NativeSigns ActivityReader::signs_in(Frames frames) {
  NativeSigns all;
  for (const Frame& frame : frames) {
    if (frame.python) {
      continue;
    }
    const auto [entry, is_new] = native_.try_emplace(frame.function.data());
    NativeSigns& own = entry->second;
    if (const std::string_view name = frame.function; is_new) {
      const bool tries_plans = contains_any(name, {"run_conv_plan", "generate_and_filter_plans"});
      own = {.workspace = tries_plans || contains_any(name, {"Workspace", "_workspace"}),
             .collective = contains_any(name, {"c10d::"}),
             .engine = contains_any(name, {"Engine::execute", "Engine::thread_main", "GraphTask"}),
             .probe = tries_plans || contains_any(name, {"::cacheInfo", "try_plans", "try_configs",
                                                         "AlgoIterator", "Autotun"})};
    }
    all.workspace |= own.workspace;
    all.collective |= own.collective;
    all.engine |= own.engine;
    all.probe |= own.probe;
  }
  return all;
}

Role ActivityReader::role_in_python(Frames frames) {
  for (const Frame& frame : frames) {
    if (!frame.python) {
      continue;
    }
    const auto [entry, is_new] = python_.try_emplace({frame.file.data(), frame.function.data()});
    std::optional<Role>& role = entry->second;
    if (is_new) {
      role = role_of(frame);
    }
    if (role) {
      // What from_pretrained reads from a file is the model itself.
      return role == Role::kFileLoad && has_python(frames, "from_pretrained") ? Role::kModelSetUp
                                                                              : *role;
    }
  }
  return Role::kPlain;
}

Activity ActivityReader::read(const Stack& stack, const Origin& origin) {
  const Frames own = Frames(stack.frames).first(stack.own_frames);
  const NativeSigns native = signs_in(own);
  const auto is_in_cache = [](const Frame& frame) {
    return frame.file.ends_with("/transformers/cache_utils.py");
  };
  Activity activity{.in_backward = !stack.node.empty() || native.engine,
                    .is_kv_cache = std::ranges::any_of(own, is_in_cache),
                    .is_probe = native.probe};
  if (origin.asked_by == "NCCL" || origin.asked_by == "NVSHMEM") {
    activity.role = Role::kCommunication;
  } else if (!origin.asked_by.empty() || native.workspace) {
    activity.role = Role::kWorkspace;
  } else {
    activity.role = native.collective ? Role::kCommunication : role_in_python(own);
  }
  return activity;
}

}  // namespace vramtap::tools
