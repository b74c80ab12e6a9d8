// How a PyTorch job trains, by the names of its libraries, modules and optimizers.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/attribute/frameworks/frames.h"

namespace vramtap::tools {

// Who runs the loop. Each later one may be built on an earlier one.
enum class TrainingLoop : uint8_t { kPlain, kAccelerate, kLightning, kTrainer };

inline TrainingLoop training_loop_of(const Place& place) {
  const auto has = [&](Words files) { return has_frame(place, &Frame::file, files); };
  return has({"/transformers/trainer.py"})                     ? TrainingLoop::kTrainer
         : has({"/lightning/pytorch/", "/pytorch_lightning/"}) ? TrainingLoop::kLightning
         : has({"/accelerate/accelerator.py"})                 ? TrainingLoop::kAccelerate
                                                               : TrainingLoop::kPlain;
}

inline bool is_checkpointed(const Place& place) {
  return has_frame(place, &Frame::file, {"/torch/utils/checkpoint.py"});
}
inline bool is_sharded(const Place& place) {
  return has_frame(place, &Frame::file, {"/fsdp/", "/deepspeed/", "/megatron/", "/fairscale/"});
}
// Some optimizers make their state at once, and not in their first step.
inline bool is_in_constructor(const Place& place) {
  return has_frame(place, &Frame::function, {"__init__", "load_state_dict"});
}
inline bool is_in_autocast_cast(const Place& place) {
  return has_frame(place, &Frame::function, {"autocast::cached_cast"});
}
// The losses of transformers' decoders make float32 of the logits first.
inline bool upcasts_logits(const Place& place) {
  return has_frame(place, &Frame::file, {"/transformers/loss/"});
}
inline bool is_in_multihead_attention(const Place& place) {
  return has_frame(place, &Frame::function, {"multi_head_attention_forward"});
}
// Only a model of transformers that calls this can be switched to a fused kernel.
inline bool is_in_switchable_attention(const Place& place) {
  return has_frame(place, &Frame::function, {"eager_attention_forward"});
}
inline bool is_transformers_model(const Frame& frame) {
  return contains_any(frame.file, {"/transformers/models/"});
}

// ---- By a module's type, or its name in its parent.

inline bool is_linear_type(std::string_view type) {
  return type.ends_with("Linear") || type == "Conv1D";
}
inline bool is_embedding_type(std::string_view type) { return type.ends_with("Embedding"); }
inline bool is_norm_type(std::string_view type) { return contains_any(type, {"Norm"}); }
inline bool is_batch_norm_type(std::string_view type) { return contains_any(type, {"BatchNorm"}); }
inline bool is_causal_model_type(std::string_view type) {
  return contains_any(type, {"CausalLM", "LMHead"});
}
inline bool is_adapter_path(std::string_view path) { return contains_any(path, {".lora_"}); }

// Attention's queries and values, which LoRA adapts by default.
inline bool is_lora_target(std::string_view name) {
  const Words names = {"q_proj", "v_proj", "query",          "value", "q_lin", "v_lin", "q",
                       "v",      "to_q",   "to_v",           "wq",    "wv",    "qkv",   "qkv_proj",
                       "Wqkv",   "c_attn", "query_key_value"};
  return std::ranges::find(names, name) != names.end();
}

// ---- By an optimizer's type.

inline bool is_adam(std::string_view type) { return type == "Adam" || type == "AdamW"; }
inline bool is_8bit_optimizer(std::string_view type) { return contains_any(type, {"8bit"}); }

// How many tensors it keeps for each weight. SGD is taken to have momentum, and an unknown one to
// be like Adam.
inline uint32_t states_per_weight(std::string_view type) {
  return contains_any(type, {"Adafactor"})                                   ? 0
         : contains_any(type, {"SGD", "RMSprop", "Adagrad", "Lion", "Muon"}) ? 1
                                                                             : 2;
}

// Cards before Ampere only emulate bfloat16.
inline bool lacks_bf16(std::string_view card) {
  return contains_any(
      card, {"T4", "V100", "P100", "P40", "K80", "GTX", "GeForce RTX 20", "TITAN", "Quadro"});
}

}  // namespace vramtap::tools
