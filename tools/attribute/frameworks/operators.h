// PyTorch's operators and autograd nodes, in the kinds that a remedy treats alike.
#pragma once

#include "tools/attribute/frameworks/calls.h"

namespace vramtap::tools {

enum class Operator : uint8_t {
  kNone,
  kOther,
  kLinear,
  kGroupedLinear,  // all the experts of a layer at once
  kConvolution,
  kMatmul,     // of two activations
  kAttention,  // a fused kernel
  kSoftmax,
  kLoss,   // a cross-entropy
  kNorm,   // layer, group or RMS, as one operator
  kPower,  // the mark of a norm that is written out
  kEmbedding,
  kCast,
  kMultiply,
};

// scaled_dot_product_attention has fallen back on plain operators.
inline bool is_in_math_attention(const Place& place) {
  return has_frame(place, &Frame::function, {"attention_math"});
}

// `name` is that of an operator or of its node: "layer_norm", "NativeLayerNormBackward0".
inline Operator operator_named(std::string_view name) {
  constexpr std::pair<std::string_view, Operator> kStarts[] = {
      {"scaleddotproduct", Operator::kAttention},
      {"linear", Operator::kLinear},
      {"addmm", Operator::kLinear},
      {"mm", Operator::kLinear},
      {"groupedmm", Operator::kGroupedLinear},
      {"conv", Operator::kConvolution},
      {"bmm", Operator::kMatmul},
      {"baddbmm", Operator::kMatmul},
      {"matmul", Operator::kMatmul},
      {"einsum", Operator::kMatmul},
      {"softmax", Operator::kSoftmax},
      {"safesoftmax", Operator::kSoftmax},
      {"crossentropy", Operator::kLoss},
      {"logsoftmax", Operator::kSoftmax},
      {"nllloss", Operator::kLoss},
      {"layernorm", Operator::kNorm},
      {"nativelayernorm", Operator::kNorm},
      {"groupnorm", Operator::kNorm},
      {"nativegroupnorm", Operator::kNorm},
      {"rmsnorm", Operator::kNorm},
      {"fusedrmsnorm", Operator::kNorm},
      {"pow", Operator::kPower},
      {"embedding", Operator::kEmbedding},
      {"tocopy", Operator::kCast},
      {"mul", Operator::kMultiply}};
  std::string letters;
  for (const char letter : name) {
    if (letter != '_') {
      letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }
  for (const auto& [start, kind] : kStarts) {
    if (letters.starts_with(start)) {
      return kind;
    }
  }
  return Operator::kOther;
}

inline Operator operator_of(const Place& place) {
  const auto has = [&](std::string_view part) {
    return has_frame(place, &Frame::function, {part});
  };
  if (is_in_math_attention(place)) {
    return has("softmax") ? Operator::kSoftmax : has("bmm") ? Operator::kMatmul : Operator::kOther;
  }
  // Where PyTorch has replaced a kernel by Python code, the native frames end before the operator.
  if (place.origin.op.empty() && (has("bmm") || has_frame(place, &Frame::file, {"/bmm"}))) {
    return Operator::kMatmul;
  }
  return converts_dtype(place) ? Operator::kCast : operator_named(place.origin.op);
}

// Autocast runs these in half precision.
inline bool multiplies_matrices(Operator kind) {
  return kind == Operator::kLinear || kind == Operator::kConvolution || kind == Operator::kMatmul ||
         kind == Operator::kAttention;
}

}  // namespace vramtap::tools
