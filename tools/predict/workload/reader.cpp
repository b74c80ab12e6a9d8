#include "tools/predict/workload/reader.h"

#include "proto/ring/card.h"
#include "proto/trace/phase.h"

namespace vramtap::tools {
namespace {

class WorkloadReader {
 public:
  WorkloadReader(const ProcessDevice& device, JobFacts& facts, Workload& workload)
      : device_(device), facts_(facts), workload_(workload) {}

  // A forward pass is for training if the line that calls the model ever records a graph.
  void note_caller(const Place& place) {
    if (place.stack.records_graph && !place.activity.in_backward) {
      training_callers_.insert(traits_of(place).callers);
    }
  }

  PlannedBlock plan(const Block& block) {
    const Traits& traits = traits_of(*block.place);
    const pb::Shape* shape = block.shape;
    const bool is_float = shape != nullptr && contains_any(shape->dtype(), {"float"});
    PlannedBlock planned{
        .birth = static_cast<Position>(block.birth.sequence),
        .bytes = plausible(block.requested_or_size()),
        .dims = dims_of(shape),
        .place = block.place,
        .module = &facts_.model.part(device_.catalog().module_path(block.module_id)),
        .cache = cache_of(block.stream.value_or(kUnknownStream)),
        .float_bytes = static_cast<uint8_t>(is_float ? std::min(shape->item_bytes(), 8U) : 0),
        .stage = stage_of(block, traits),
        .made_by = traits.made_by};
    planned.purpose = purpose_of(block, planned);
    if (block.death && trace::is_backward(block.death->phase) &&
        block.death->phase - block.birth.phase <= 1) {
      planned.ends_in_backward = true;
      const Place& freed = device_.places.at(block.death->stack);
      const bool is_saved =
          planned.stage == Stage::kForward ||
          (planned.stage == Stage::kRecompute && !traits_of(freed).is_recomputing);
      planned.saved_by = is_saved ? traits_of(freed).node : Operator::kNone;
    }
    return planned;
  }

 private:
  struct Traits {
    Operator made_by;
    Operator node;
    uint32_t callers;             // numbers the frames outside the model
    bool is_recomputing = false;  // a checkpointed forward, inside backward
  };

  // Searching a stack's names is slow, so it is done once.
  const Traits& traits_of(const Place& place) {
    const auto [entry, is_new] = traits_.try_emplace(&place);
    if (is_new) {
      const auto callers =
          callers_.try_emplace(callers_of_model(place.stack.frames), callers_.size());
      entry->second = {operator_of(place), operator_named(place.stack.node), callers.first->second};
      const bool is_compiled = is_in_compiled_graph(place.stack.frames);
      entry->second.is_recomputing =
          place.activity.in_backward && place.activity.role == Role::kForward && !is_compiled;
      if (entry->second.is_recomputing) {
        entry->second.made_by =
            operator_named(find_operator(Frames(place.stack.frames).first(place.stack.own_frames)));
      }
      if (is_in_autocast_cast(place)) {
        entry->second.made_by = Operator::kCast;
        workload_.uses_autocast = true;
      }
      facts_.loop = std::max(facts_.loop, training_loop_of(place));
      facts_.is_compiled |= is_compiled;
      facts_.is_sharded |= is_sharded(place);
    }
    return entry->second;
  }

  uint16_t cache_of(uint64_t stream) {
    constexpr size_t kMostCaches = 1024;
    std::vector<CacheKey>& caches = workload_.caches;
    const auto found = std::ranges::find(caches, stream, &CacheKey::stream);
    const size_t index = std::min<size_t>(found - caches.begin(), kMostCaches);
    if (index == caches.size()) {
      caches.push_back({.stream = stream});
    }
    return static_cast<uint16_t>(index);
  }

  [[nodiscard]] Stage stage_of(const Block& block, const Traits& traits) const {
    const Place& place = *block.place;
    if (is_optimizers(place)) {
      return Stage::kOptimizer;
    }
    if (place.activity.in_backward) {
      return traits.is_recomputing ? Stage::kRecompute : Stage::kBackward;
    }
    if (block.category == Category::kParameters || place.activity.role == Role::kModelSetUp ||
        place.activity.role == Role::kScratch) {
      return Stage::kOther;
    }
    const bool is_in_model = place.activity.role == Role::kForward || block.module_id != 0;
    return place.stack.records_graph || (is_in_model && training_callers_.contains(traits.callers))
               ? Stage::kForward
           : is_in_model ? Stage::kInference
                         : Stage::kOther;
  }

  static Purpose purpose_of(const Block& block, const PlannedBlock& planned) {
    switch (block.category) {
      case Category::kParameters:
        return Purpose::kWeight;
      case Category::kGradients:
        return Purpose::kGradient;
      case Category::kOptimizer:
        return is_foreach(*block.place) ? Purpose::kOptimizerScratch : Purpose::kState;
      case Category::kWorkspace:
        return planned.made_by == Operator::kConvolution ? Purpose::kBatch : Purpose::kFixed;
      case Category::kCommunication:
        return is_in_data_parallel(*block.place) ? Purpose::kBucket : Purpose::kFixed;
      default:
        return planned.stage == Stage::kOptimizer ? Purpose::kOptimizerScratch
               : planned.stage != Stage::kOther || block.category == Category::kActivations
                   ? Purpose::kBatch
                   : Purpose::kFixed;
    }
  }

  const ProcessDevice& device_;
  JobFacts& facts_;
  Workload& workload_;
  std::unordered_map<const Place*, Traits> traits_;
  std::map<std::vector<Frame>, uint32_t> callers_;
  std::set<uint32_t> training_callers_;
};

// The request that failed, as if it had been served.
ChosenLifetime refused_lifetime(const ProcessDevice& device, const Lifetime& last) {
  const pb::Failure& facts = *device.final_oom()->facts;
  Lifetime life = last;
  life.requested = life.size = facts.size();
  life.shape_id = facts.shape();
  life.module_id = facts.nn_module();
  life.retainer_id = 0;
  life.birth = {facts.time(), last.birth.sequence + 1, last.birth.phase, facts.stack()};
  life.death.reset();
  life.uses = {};
  return {life};
}

// Overhead only grows, and direct allocations are few, so both are taken at their highest.
void add_outside_pool(const ProcessDevice& device, const Need& need, Workload& workload) {
  const uint64_t all = device.figures.reserved().peak();
  const uint64_t direct = all - std::min(all, modelled_pool(device.figures)->reserved().peak());
  const CardUse tightest = need.tightest.value_or(CardUse{});
  workload.direct = plausible(std::max(direct, tightest.outside));
  workload.outside =
      workload.direct +
      plausible(std::max(device.overhead(),
                         tightest.overhead - std::min(tightest.overhead, kUnlistedOverhead))) +
      kUnlistedOverhead;
}

}  // namespace

std::optional<Workload> read_workload(const ProcessDevice& device, const Need& need,
                                      const std::set<uint32_t>& dead_stacks, size_t most_blocks) {
  if (!need.allocator || modelled_pool(device.figures) == nullptr) {
    return std::nullopt;
  }
  std::vector<ChosenLifetime> chosen =
      choose_lifetimes(device, need.allocator->excerpt, most_blocks);
  if (chosen.empty()) {
    return std::nullopt;
  }
  if (device.final_oom() != nullptr) {
    chosen.push_back(refused_lifetime(device, chosen.back().life));
  }
  const auto facts = std::make_shared<JobFacts>(device.catalog());
  facts->card_lacks_bf16 = lacks_bf16(device.card().name());
  Workload workload{.facts = facts, .allocator = *need.allocator};
  add_outside_pool(device, need, workload);
  WorkloadReader reader(device, *facts, workload);
  for (const ChosenLifetime& one : chosen) {
    reader.note_caller(device.places.at(one.life.birth.stack));
  }
  const LifetimeAttributor attribute(device);
  workload.blocks.reserve(chosen.size());
  for (const ChosenLifetime& one : chosen) {
    const Block block = attribute(one.life);
    PlannedBlock& planned = workload.blocks.emplace_back(reader.plan(block));
    planned.death = one.death;
    // What the pass that died had made is alive, but that does not make it a gradient.
    if (device.final_oom() != nullptr && planned.purpose == Purpose::kGradient &&
        block.birth.phase == chosen.back().life.birth.phase &&
        (block.retainer == nullptr || block.retainer_is_inferred ||
         block.retainer->role() != pb::Retainer::GRADIENT)) {
      planned.purpose = Purpose::kBatch;
    }
    planned.stage = one.is_carried_over ? Stage::kOther : planned.stage;
    if (const std::optional<Moment>& since = block.uses.unused_since;
        since && block.usage == Usage::kDead && dead_stacks.contains(block.birth.stack)) {
      planned.last_use = static_cast<Position>(since->sequence) + kJust;
    }
  }
  workload.settle();
  if (workload.blocks.empty()) {
    return std::nullopt;
  }
  annotate(workload, facts->model);
  find_job_facts(workload, *facts);
  return workload;
}

}  // namespace vramtap::tools
