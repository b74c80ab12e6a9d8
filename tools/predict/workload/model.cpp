#include "tools/predict/workload/model.h"

#include <algorithm>

#include "tools/attribute/frameworks/training.h"
#include "tools/load/allocator_settings.h"

namespace vramtap::tools {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Sorts "layers.9" before "layers.10".
std::string with_padded_numbers(std::string_view path) {
  constexpr size_t kWidth = 8;
  std::string padded;
  while (!path.empty()) {
    const size_t digits = std::min(path.find_first_not_of(kDigits), path.size());
    padded.append(digits != 0 ? kWidth - std::min(digits, kWidth) : 0, '0');
    padded += path.substr(0, std::max<size_t>(digits, 1));
    path.remove_prefix(std::max<size_t>(digits, 1));
  }
  return padded;
}

}  // namespace

Dims dims_of(const pb::Shape* shape) {
  if (shape == nullptr || shape->sizes().empty()) {
    return {};
  }
  Dims dims{.elements = 1};
  for (const int64_t size : shape->sizes()) {
    dims.height = std::exchange(dims.width, static_cast<uint64_t>(size));
    if (size <= 0 || __builtin_mul_overflow(dims.elements, dims.width, &dims.elements) ||
        dims.elements != plausible(dims.elements)) {
      return {};
    }
  }
  dims.lead = static_cast<uint64_t>(shape->sizes(0));
  dims.rank = static_cast<uint32_t>(shape->sizes_size());
  return dims;
}

Model::Model(const Catalog& catalog) {
  part("");
  for (const auto& [id, module] : catalog.nn_modules()) {
    if (!module.type().empty() && !module.path().empty()) {
      ModelPart& own = part(module.path());
      own.type = module.type();
      own.optimizer = std::max<std::string_view>(own.optimizer, module.optimizer());
      own.gets_gradients |= module.gets_gradients();
    }
  }
}

ModelPart& Model::part(std::string_view path) {
  return parts_.try_emplace(path, ModelPart{.path = path}).first->second;
}

// Where two models have one name, their paths start further out: "teacher.model".
std::string_view Model::outermost(const ModelPart& module) const {
  const std::string_view path = module.path;
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    if (const auto found = parts_.find(path.substr(0, dot));
        found != parts_.end() && !found->second.type.empty()) {
      return found->first;
    }
  }
  return module.type.empty() ? path.substr(0, path.find('.')) : path;
}

std::vector<ModelPart*> Model::inside(const ModelPart& module) {
  const std::string start = std::string(module.path) + '.';
  std::vector<ModelPart*> found;
  for (auto next = parts_.lower_bound(start);
       next != parts_.end() && next->first.starts_with(start); ++next) {
    found.push_back(&next->second);
  }
  return found;
}

uint64_t Model::weight_bytes_in(const ModelPart& module) {
  uint64_t bytes = module.weight_bytes;
  for (const ModelPart* inner : inside(module)) {
    bytes += inner->weight_bytes;
  }
  return bytes;
}

// A layer is a numbered module with submodules, of a type that occurs more than once. One that only
// groups such modules, as a stage of a CNN does, gives way to them.
void Model::find_layers_and_ties() {
  constexpr size_t kDeepest = 16;
  std::map<std::string_view, size_t> counts;
  std::map<const ModelPart*, uint64_t> numbered;  // with their weights
  std::map<std::pair<std::string_view, uint64_t>, size_t> equal_siblings;
  for (const auto& [path, module] : parts_) {
    if (!module.type.empty() && kDigits.find(path.back()) != std::string_view::npos &&
        static_cast<size_t>(std::ranges::count(path, '.')) - 1 < kDeepest &&
        !inside(module).empty()) {
      ++counts[module.type];
      ++equal_siblings[{module.parent(), numbered[&module] = weight_bytes_in(module)}];
    }
  }
  std::erase_if(numbered, [&](const auto& one) { return counts[one.first->type] < 2; });
  std::set<std::string_view> repeated;  // the types of which two siblings have equal weights
  for (const auto& [module, bytes] : numbered) {
    if (equal_siblings[{module->parent(), bytes}] > 1) {
      repeated.insert(module->type);
    }
  }
  for (auto& [path, module] : parts_) {
    if (module.layer != kNoLayer || !numbered.contains(&module)) {
      continue;
    }
    const std::vector<ModelPart*> inner = inside(module);
    const auto is_numbered = [&](const ModelPart* one) { return numbered.contains(one); };
    const bool is_stage =
        !repeated.contains(module.type) && std::ranges::any_of(inner, is_numbered);
    if (!is_stage) {
      layers_.push_back({&module, numbered[&module]});
      std::ranges::for_each(inner, [](ModelPart* one) { one->layer = 0; });
    }
  }
  // Beside real layers, one with a single matrix is a stem, or lies between two stages.
  const auto is_single = [&](const Layer& layer) {
    return std::ranges::count_if(inside(*layer.module),
                                 [](const ModelPart* one) { return one->weight.rank >= 2; }) < 2;
  };
  if (!std::ranges::all_of(layers_, is_single)) {
    std::erase_if(layers_, is_single);
  }
  number_layers();
  find_head();
}

void Model::number_layers() {
  for (auto& [path, module] : parts_) {
    module.layer = kNoLayer;
  }
  std::map<std::string_view, double> first_calls;  // of each list
  for (const Layer& layer : layers_) {
    double& first =
        first_calls.try_emplace(layer.module->parent(), layer.module->first_call).first->second;
    for (const ModelPart* inner : inside(*layer.module)) {
      first = std::min(first, inner->first_call);
    }
  }
  std::ranges::stable_sort(layers_, {}, [&](const Layer& one) {
    return std::pair(first_calls[one.module->parent()], with_padded_numbers(one.module->path));
  });
  for (size_t index = 0; index < layers_.size(); ++index) {
    ModelPart& module = part(layers_[index].module->path);
    module.layer = static_cast<int>(index);
    for (ModelPart* inner : inside(module)) {
      inner->layer = module.layer;
      layers_[index].gets_gradients |= inner->gets_gradients;
      layers_[index].channels += inner->weight.rank >= 2 ? inner->weight.lead : 0;
    }
  }
}

// Of two tied modules, a census gives the weight to one.
void Model::find_head() {
  std::vector<ModelPart*> ends;
  const ModelPart* largest = &outside();
  for (auto& [path, module] : parts_) {
    if (module.layer == kNoLayer &&
        (is_linear_type(module.type) || is_embedding_type(module.type))) {
      ends.push_back(&module);
      largest = module.weight.elements > largest->weight.elements ? &module : largest;
    }
  }
  for (ModelPart* module : ends) {
    const bool has_children = !inside(*module).empty();
    if (module->weight.rank != 2 && !has_children && largest->weight.rank == 2 &&
        is_linear_type(module->type) != is_linear_type(largest->type) &&
        (is_linear_type(module->type) || module->type == "Embedding")) {
      module->weight = largest->weight;
      module->weight_item_bytes = largest->weight_item_bytes;
      module->is_tied = true;
    }
  }
  for (const ModelPart* module : ends) {
    const auto is_its_embedding = [&](const ModelPart* other) {
      return is_embedding_type(other->type) && other->weight.lead == module->weight.lead;
    };
    if (is_linear_type(module->type) && module->weight.rank == 2 &&
        (head_ == nullptr || module->weight.lead > head_->weight.lead) &&
        std::ranges::any_of(ends, is_its_embedding)) {
      head_ = module;
    }
  }
}

}  // namespace vramtap::tools
