// A remedy is a change to a workload's blocks. output/text/remedies.cpp has the words.
#pragma once

#include <string_view>

#include "tools/predict/workload/workload.h"

namespace vramtap::tools {

// Why a remedy is not offered.
enum class Obstacle : uint8_t {
  kNone,
  kInUse,
  kNothingToChange,
  kNoTraining,
  kNoLayers,
  kCompiled,
  kOtherOptimizer,
  kSmallBatch,
  kOldCard,
  kPartlyFrozen,
};

enum class Effect : uint8_t { kSameResults, kMoreGpus, kOtherResults };

enum class RemedyKind : uint8_t {
#define REMEDY(Name, name, cost, effect) k##Name,
#include "tools/predict/remedies/remedies.def"
#undef REMEDY
};

// `amount` is a remedy's N, if it has one: parts, GPUs or layers.
#define REMEDY(Name, name, cost, effect)                    \
  struct Name##Remedy {                                     \
    static Obstacle obstacle(const Workload& workload);     \
    static void apply(Workload& workload, uint64_t amount); \
  };
#include "tools/predict/remedies/remedies.def"
#undef REMEDY

struct RemedyRow {
  RemedyKind kind;
  std::string_view name;
  int cost;
  Effect effect;
  Obstacle (*obstacle)(const Workload&);
  void (*apply)(Workload&, uint64_t amount);
};
inline constexpr RemedyRow kRemedies[] = {
#define REMEDY(Name, name, cost, effect) \
  {RemedyKind::k##Name, name, cost, Effect::effect, Name##Remedy::obstacle, Name##Remedy::apply},
#include "tools/predict/remedies/remedies.def"
#undef REMEDY
};

struct Remedy {
  RemedyKind kind;
  uint64_t amount = 0;  // 0 if it has none; for checkpointing, all layers

  [[nodiscard]] const RemedyRow& row() const { return kRemedies[static_cast<size_t>(kind)]; }
  auto operator<=>(const Remedy&) const = default;
};
using Remedies = std::vector<Remedy>;  // sorted

// For the remedies that must know each operator of a training step.
inline Obstacle obstacle_to_reading_steps(const Workload& workload) {
  return !workload.facts->trains       ? Obstacle::kNoTraining
         : workload.facts->is_compiled ? Obstacle::kCompiled
                                       : Obstacle::kNone;
}

inline void remove_all(Workload& workload, Purpose purpose) {
  for (PlannedBlock& block : workload.blocks) {
    block.bytes = block.purpose == purpose ? 0 : block.bytes;
  }
}

// ---- What some remedies tell about themselves.

inline constexpr uint64_t kLossChunkRows = 512;
inline constexpr uint64_t kLoraRank = 16;

// The attention matrices that a fused kernel would not store.
std::vector<const PlannedBlock*> attention_matrices(const Workload& workload);
// The largest result of a cross-entropy whose input a Linear made, and that Linear. Nulls if none.
std::pair<const PlannedBlock*, const ModelPart*> largest_loss(const Workload& workload);
// The names of the modules that get adapters.
std::set<std::string_view> lora_targets(const Workload& workload);
// The names of the model's heads that are not over a vocabulary, which must go on being trained.
std::set<std::string_view> task_heads(const Workload& workload);
// Where most of the float32 weights were made from 16-bit ones. Null if they were not.
const Place* upcast_of_weights(const Workload& workload);
// Each pass is made with this share of its batch, and adds to the gradients of the one before.
void accumulate_share(Workload& workload, double share);

}  // namespace vramtap::tools
