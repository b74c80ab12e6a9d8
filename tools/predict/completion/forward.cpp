#include "tools/predict/completion/completion.h"

namespace vramtap::tools {
namespace {

// The same submodule of another layer, or else that layer.
const ModelPart* peer_in(const Layer& layer, const ModelPart& module, const Model& model) {
  const std::string_view own = model.layers()[module.layer].module->path;
  const auto found =
      model.parts().find(std::string(layer.module->path).append(module.path.substr(own.size())));
  return found != model.parts().end() ? &found->second : layer.module;
}

// For each layer, a figure that its activations are in proportion to. Where a vision model starts a
// wider stage, the area is a quarter. Layers of a model with one stage are taken to be equal.
std::vector<double> activation_sizes(const std::vector<Layer>& layers) {
  std::vector<double> sizes;
  double area = 1;
  for (const Layer& layer : layers) {
    const Layer& before = sizes.empty() ? layer : (&layer)[-1];
    if (layer.module->parent() != before.module->parent() &&
        layer.module->type == before.module->type && layer.channels > before.channels) {
      area /= 4;
    }
    sizes.push_back(area * static_cast<double>(std::max<uint64_t>(layer.channels, 1)));
  }
  return area < 1 ? sizes : std::vector<double>(layers.size(), 1);
}

// The first layer of a stage is unlike the others. And what the last one made may be alive only
// because the next was still reading it.
BlockSpan typical_call(const std::vector<BlockSpan>& calls, const std::vector<Layer>& layers) {
  for (size_t index = calls.size() - 1; index-- > 0;) {
    const size_t layer = calls[index].front().module->layer;
    const auto is_like = [&](size_t other) {
      return other < layers.size() && layers[other].weight_bytes == layers[layer].weight_bytes;
    };
    if (is_like(layer - 1) || is_like(layer + 1)) {
      return calls[index];
    }
  }
  return calls.back();
}

// True if all that is still to run is layers like `typical`, and a few Linears after them. A model
// that is not trained and has not run, such as an average of the weights, is left out.
bool rest_is_known(const Workload& workload, const Layer* typical, bool has_stages) {
  constexpr int kMostLinearsInHead = 4;
  const Model& model = workload.model();
  const std::vector<std::string_view>& trained = workload.facts->trained_models;
  std::set<const ModelPart*> have_run;
  for (const PlannedBlock& block : workload.blocks) {
    if (block.is_activation() && block.stage != Stage::kInference) {
      have_run.insert(block.module);
    }
  }
  int linears = 0;
  for (const auto& [path, part] : model.parts()) {
    if (have_run.contains(&part) || part.weight.rank < 2 ||
        std::ranges::count(trained, model.outermost(part)) == 0) {
      continue;
    }
    if (part.layer != kNoLayer) {
      const ModelPart& layer = *model.layers()[part.layer].module;
      // In one flat list, nothing shows where a convolution's area shrinks.
      const bool may_shrink = part.weight.rank > 3 && typical != nullptr &&
                              model.layers()[part.layer].weight_bytes != typical->weight_bytes;
      if (typical == nullptr || layer.type != typical->module->type ||
          model.outermost(layer) != model.outermost(*typical->module) ||
          ((may_shrink || layer.parent() != typical->module->parent()) && !has_stages)) {
        return false;
      }
    } else if (part.weight.rank > 2 ? !has_stages : ++linears > kMostLinearsInHead) {
      return false;
    }
  }
  return true;
}

bool add_layers(Workload& workload, Completion& completion) {
  constexpr size_t kMostAdded = size_t{1} << 18;
  const Model& model = workload.model();
  const std::vector<Layer>& layers = model.layers();
  std::vector<BlockSpan> calls = layer_calls(passes_of(workload.blocks).back().forward);
  BlockSpan unfinished;
  if (!calls.empty() && &calls.back().back() == &workload.blocks.back()) {
    unfinished = calls.back();
    calls.pop_back();
  }
  if (calls.empty()) {
    return unfinished.empty() && rest_is_known(workload, nullptr, false);
  }
  const BlockSpan pattern = typical_call(calls, layers);
  const Layer& typical = layers[pattern.front().module->layer];
  const std::vector<double> sizes = activation_sizes(layers);
  if (!rest_is_known(workload, &typical, sizes.front() != sizes.back())) {
    return false;
  }
  std::set<int> finished;
  std::ranges::for_each(calls,
                        [&](BlockSpan call) { finished.insert(call.front().module->layer); });

  PlannedBlocks added;
  Position start = workload.end;
  for (const Layer& layer : layers) {
    if (finished.contains(layer.module->layer) ||
        model.outermost(*layer.module) != model.outermost(*typical.module) ||
        added.size() > kMostAdded) {
      continue;
    }
    const Position shift = start - pattern.front().birth;
    for (const PlannedBlock& from : pattern) {
      if (from.module->layer != kNoLayer &&
          (from.purpose != Purpose::kFixed || from.death != kNever)) {
        PlannedBlock& block =
            added.emplace_back(from.moved([&](Position at) { return at + shift; }));
        block.module = peer_in(layer, *from.module, model);
        block.scale(from.purpose == Purpose::kBatch
                        ? sizes[layer.module->layer] / sizes[typical.module->layer]
                        : 1);
      }
    }
    start = pattern.back().birth + shift + 1;
    ++completion.layers;
    completion.scales_layers |= sizes[layer.module->layer] != sizes[typical.module->layer];
  }
  std::ranges::for_each(unfinished, [](PlannedBlock& block) { block.bytes = 0; });
  workload.settle(added);
  return true;
}

// A head over a vocabulary is taken to be followed by a cross-entropy in float32. Any other head is
// small.
void add_head_and_loss(Workload& workload, Completion& completion) {
  const ModelPart* head = workload.model().head();
  const BlockSpan forward = passes_of(workload.blocks).back().forward;
  if (head == nullptr) {
    return;
  }
  const uint64_t classes = head->weight.lead;
  const PlannedBlock* hidden = nullptr;
  const PlannedBlock* logits = nullptr;
  for (const PlannedBlock& block : forward) {
    if (!block.is_activation() || block.float_bytes == 0) {
      continue;
    }
    if (block.made_by == Operator::kLinear && block.dims.width == head->weight.width &&
        block.module->layer != kNoLayer) {
      hidden = &block;
    } else if (block.dims.width == classes && (block.module == head || logits != nullptr)) {
      logits = &block;
    }
  }
  if ((logits != nullptr && logits->made_by == Operator::kLoss) ||
      (logits == nullptr && hidden == nullptr)) {
    return;
  }
  PlannedBlocks added;
  PlannedBlock last = logits != nullptr ? *logits : *hidden;
  const auto add = [&](Operator made_by, Dims dims, uint8_t float_bytes) -> auto& {
    last = last.copy_for(workload.end + static_cast<Position>(added.size()), kNever);
    last.made_by = made_by;
    last.dims = dims;
    last.float_bytes = float_bytes;
    last.bytes = plausible(dims.elements * float_bytes);
    return added.emplace_back(last);
  };
  if (logits == nullptr) {
    // The last norm's input, and the head's.
    last.module = &workload.model().outside();
    add(Operator::kOther, last.dims, 4);
    add(Operator::kNorm, last.dims, hidden->float_bytes);
    last.module = head;
    if (workload.uses_autocast && head->weight_item_bytes > last.float_bytes) {
      add(Operator::kCast, head->weight, last.float_bytes).purpose = Purpose::kWeightCopy;
    }
    add(Operator::kLinear, Dims::matrix(hidden->dims.rows(), classes), last.float_bytes);
  }
  last.module = &workload.model().outside();
  if (last.float_bytes < 4) {
    add(Operator::kCast, last.dims, 4);
  }
  add(Operator::kLoss, last.dims, 4);
  completion.loss_classes = classes;
  workload.settle(added);
}

}  // namespace

bool complete_forward(Workload& workload, Completion& completion) {
  if (!add_layers(workload, completion)) {
    return false;
  }
  add_head_and_loss(workload, completion);
  return true;
}

}  // namespace vramtap::tools
