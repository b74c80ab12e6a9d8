// The names by which a census's graph is read.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace vramtap::collector {

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

inline bool is_number(std::string_view name) {
  return !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
}

// ---- Python and IPython.

inline bool is_last_exception(std::string_view module, std::string_view variable) {
  return module == "sys" && is_one_of(variable, {"last_exc", "last_value", "last_traceback"});
}

inline bool is_numbered_output(std::string_view variable) {
  return variable.starts_with('_') && is_number(variable.substr(1));
}

// What a notebook puts among the user's variables, besides Out.
inline bool is_notebook_alias(std::string_view variable) {
  return is_numbered_output(variable) ||
         is_one_of(variable, {"_", "__", "___", "_oh", "exit", "quit", "get_ipython"});
}

inline bool is_wrapped_function(std::string_view attribute) {
  return is_one_of(attribute, {"__wrapped__", "__func__"});
}

inline bool is_memo(std::string_view type) { return type == "functools._lru_cache_wrapper"; }

// ---- torch.nn and torch.optim.

inline bool has_submodules(std::string_view attribute) { return attribute == "_modules"; }
inline bool has_weights(std::string_view attribute) {
  return is_one_of(attribute, {"_parameters", "_buffers"});
}
inline bool has_hooks(std::string_view attribute) {
  return attribute.starts_with('_') && attribute.ends_with("_hooks");
}

// A wrapper's name for the module that it wraps. PyTorch leaves these out of a state_dict too.
inline bool is_wrapped_module(std::string_view name) {
  return is_one_of(name, {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"});
}

// Attributes of a weight: Megatron's and DeepSpeed's gradients, and the scales of bitsandbytes.
inline bool is_gradient_of_weight(std::string_view name) {
  return is_one_of(name, {"main_grad", "grad_accum", "_hp_grad"});
}
inline bool is_part_of_weight(std::string_view name) {
  return is_one_of(name, {"quant_state", "state2"});
}

// ---- KV caches, which have no common type.

inline bool names_kv_cache(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return name.starts_with("kv_cache") ||
         is_one_of(name, {"past_key_values", "key_cache", "value_cache", "k_cache", "v_cache",
                          "cache_k", "cache_v", "k_buffer", "v_buffer"});
}

inline bool is_type_of_cache(std::string_view type) {
  return type.find("Cache") != std::string_view::npos;
}
// As transformers calls one layer's part of a cache.
inline bool is_type_of_layer(std::string_view type) { return type.ends_with("Layer"); }
inline bool names_keys_or_values(std::string_view attribute) {
  return is_one_of(attribute, {"keys", "values", "k", "v"});
}

// ---- JAX, whose weights and state are plain arrays in any container.

inline bool names_jax_weights(std::string_view name) {
  return is_one_of(name, {"params", "parameters", "weights", "variables", "model"}) ||
         name.ends_with("_params");
}
inline bool names_jax_gradients(std::string_view name) {
  return is_one_of(name, {"grads", "gradients"});
}
inline bool names_jax_optimizer_state(std::string_view name) {
  return is_one_of(name, {"opt_state", "optimizer_state", "optimizer"});
}
// Of optax.
inline bool is_type_of_optimizer_state(std::string_view type) {
  return (type.starts_with("ScaleBy") && type.ends_with("State")) ||
         is_one_of(type, {"TraceState", "FactoredState", "MultiStepsState", "EmaState"});
}

}  // namespace vramtap::collector
