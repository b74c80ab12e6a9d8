// The few steps of a run that decide its need, as a list of blocks that a remedy can edit.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <set>
#include <span>

#include "tools/attribute/frameworks/operators.h"
#include "tools/attribute/frameworks/training.h"
#include "tools/predict/allocator/pool_model.h"
#include "tools/predict/need.h"
#include "tools/predict/workload/model.h"

namespace vramtap::tools {

// Orders births and deaths. They are whole numbers once settled, and an edit puts its own between.
using Position = double;
inline constexpr Position kNever = std::numeric_limits<Position>::infinity();
inline constexpr Position kJust = 0.25;  // the distance of "just before" and "just after"

enum class Stage : uint8_t {
  kOther,
  kInference,  // a forward pass that no backward follows
  kForward,
  kRecompute,  // a checkpointed forward, inside backward
  kBackward,
  kOptimizer,
};

// What a block's size follows.
enum class Purpose : uint8_t {
  kFixed,
  kBatch,
  kWeight,
  kWeightCopy,  // autocast's, or a gradient that is added to another
  kGradient,
  kState,
  kOptimizerScratch,
  kBucket,  // DistributedDataParallel's copy of gradients
};

struct PlannedBlock {
  Position birth = 0;
  Position death = kNever;
  Position last_use = kNever;  // only if it is known to be dead from then on
  uint64_t bytes = 0;          // as requested; 0 removes it
  Dims dims;                   // as recorded: they tell blocks apart, and edits leave them alone
  const Place* place = nullptr;
  const ModelPart* module = nullptr;
  uint16_t cache = 0;
  uint8_t float_bytes = 0;  // of an element; 0 unless it is known to hold floats
  Stage stage = Stage::kOther;
  Purpose purpose = Purpose::kFixed;
  Operator made_by = Operator::kOther;
  Operator saved_by = Operator::kNone;  // the last node that needs it
  bool is_saved_for_weight = false;     // that node reads it only for a weight's gradient
  bool ends_in_backward = false;

  [[nodiscard]] bool is_saved() const { return saved_by != Operator::kNone; }
  [[nodiscard]] bool is_activation() const {
    return purpose == Purpose::kBatch && stage >= Stage::kInference && stage <= Stage::kRecompute;
  }
  void scale(double factor);
  void set_float_bytes(uint8_t to);
  // Backward no longer needs it.
  void drop_at(Position position);
  // A block like this one, with another life. It is not saved for backward.
  [[nodiscard]] PlannedBlock copy_for(Position from, Position until) const;
  // This one, with all its positions changed.
  [[nodiscard]] PlannedBlock moved(const std::function<Position(Position)>& to) const;
};
using PlannedBlocks = std::vector<PlannedBlock>;
using BlockSpan = std::span<PlannedBlock>;

// What no remedy changes.
struct JobFacts {
  explicit JobFacts(const Catalog& catalog) : model(catalog) {}

  Model model;
  TrainingLoop loop = TrainingLoop::kPlain;
  std::string_view optimizer;            // its type; empty if no census found one
  std::vector<std::string_view> models;  // the paths of the outermost modules
  std::vector<std::string_view> trained_models;
  const ModelPart* transformers_model = nullptr;  // if one of that library has all layers that run
  uint64_t batch_size = 0;                        // 0 if unknown
  bool is_sequence_first = false;                 // the batch is the second dimension of the input
  bool trains = false;
  bool is_compiled = false;
  bool is_sharded = false;
  bool is_checkpointed = false;  // some layer is
  bool card_lacks_bf16 = false;
};

struct Workload {
  std::shared_ptr<const JobFacts> facts;
  PlannedBlocks blocks;  // by birth
  Position end = 0;      // after all births and deaths
  std::vector<CacheKey> caches;
  ReplayedAllocator allocator;
  uint64_t outside = 0;  // all that is on the card besides the pool
  uint64_t direct = 0;   // the part of that which counts as allocated
  bool uses_autocast = false;
  bool has_adapters = false;

  // Ends an edit: adds the blocks, removes the empty ones, and renumbers all positions.
  void settle(const PlannedBlocks& added = {});
  [[nodiscard]] uint64_t bytes_of(Purpose purpose) const;
  [[nodiscard]] const Model& model() const { return facts->model; }
};

// A training forward pass, and the backward that follows it. Each may hold blocks of other stages.
struct Pass {
  BlockSpan forward;
  BlockSpan backward;  // empty if the job died before it
  Position forward_end;
  Position backward_end;

  [[nodiscard]] BlockSpan whole() const {
    return {forward.begin(), backward.empty() ? forward.end() : backward.end()};
  }
};
std::vector<Pass> passes_of(BlockSpan blocks);

// Just after the last block that backward makes in each module.
std::map<const ModelPart*, Position> backward_ends(const Pass& pass);

// Each call of a layer, in order.
std::vector<BlockSpan> layer_calls(BlockSpan blocks);

struct LinearCall {
  PlannedBlock* input;  // null if it was not found
  PlannedBlock* output;
};
// A trace has no data flow. The input is taken to be the latest live block of the right size.
std::vector<LinearCall> linear_calls(BlockSpan blocks);

// The outermost module of the library transformers that was running. Null if none was.
const ModelPart* transformers_model_of(const PlannedBlock& block, const Model& model);

// Maps the positions from `first` to `last` into the gap that follows `after`.
std::function<Position(Position)> squeezed_after(Position after, Position first, Position last);

}  // namespace vramtap::tools
