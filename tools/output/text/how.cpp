// Each remedy as a line to paste, for the library that runs the job's loop.
#include "tools/output/text/advice.h"
#include "tools/output/text/names.h"
#include "tools/output/text/remedies.h"

namespace vramtap::tools {
namespace {

// Names come from the trace, and must not be able to put anything else into a line that is run.
bool is_python_name(std::string_view name) {
  constexpr size_t kLongest = 80;
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return !name.empty() && name.size() <= kLongest &&
         std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_allowed);
}

// A model that no variable holds is named by its class, and is called `model` here.
std::string expression_for(std::string_view path, const Model& model) {
  const std::vector<std::string_view> names = parts_of_module(path);
  const auto root = names.empty() ? model.parts().end() : model.parts().find(names[0]);
  const bool has_variable = !names.empty() && is_python_name(names[0]) &&
                            (root == model.parts().end() || root->second.type != names[0]);
  std::string text = has_variable ? std::string(names[0]) : "model";
  for (size_t index = 1; index < names.size(); ++index) {
    text += is_python_name(names[index]) ? format(".{}", names[index])
            : is_index(names[index])     ? format("[{}]", names[index])
                                         : "[...]";
  }
  return text;
}

std::string python_list(const std::set<std::string_view>& names) {
  std::vector<std::string> quoted;
  for (const std::string_view name : names) {
    if (is_python_name(name)) {
      quoted.push_back(format("\"{}\"", name));
    }
  }
  return format("[{}]", fmt::join(quoted, ", "));
}

class HowWriter {
 public:
  HowWriter(const DeviceReport& device, const Workload& workload)
      : device_(device), workload_(workload), facts_(*workload.facts) {}

  [[nodiscard]] How write(const Remedy& remedy) const {
    switch (remedy.kind) {
      case RemedyKind::kFreeDead:
        return free_dead();
      case RemedyKind::kEfficientAttention:
        return efficient_attention();
      case RemedyKind::kChunkedLoss:
        return chunked_loss();
      case RemedyKind::kBf16:
        return by_loop({{"with torch.autocast(\"cuda\", torch.bfloat16):",
                         "Put it around the forward pass and the loss."},
                        {"Accelerator(mixed_precision=\"bf16\")"},
                        {"Trainer(precision=\"bf16-mixed\")"},
                        {"TrainingArguments(bf16=True)"}});
      case RemedyKind::kBf16Weights:
        return bf16_weights();
      case RemedyKind::kLora:
        return lora();
      case RemedyKind::kCheckpointing:
        return checkpointing(remedy.amount);
      case RemedyKind::kAccumulate:
        return accumulate(remedy.amount);
      case RemedyKind::kFusedOptimizer:
        return optimizer("adamw_torch_fused",
                         format("torch.optim.{}(..., fused=True)", facts_.optimizer), "");
      case RemedyKind::kOptimizer8Bit:
        return optimizer("adamw_bnb_8bit",
                         format("bitsandbytes.optim.{}8bit(...)", facts_.optimizer),
                         "It needs pip install bitsandbytes.");
      case RemedyKind::kShard:
        return shard(remedy.amount);
      case RemedyKind::kExpandableSegments:
        return {"export " +
                setting_text(replace_placement(workload_.allocator.text, kExpandableSetting))};
    }
    return {};
  }

 private:
  // In the order of TrainingLoop.
  [[nodiscard]] How by_loop(const std::vector<How>& hows) const {
    return hows[static_cast<size_t>(facts_.loop)];
  }

  [[nodiscard]] std::string expression(const ModelPart& part) const {
    return expression_for(part.path, facts_.model);
  }

  [[nodiscard]] std::vector<std::string> expressions(
      const std::vector<std::string_view>& paths) const {
    std::vector<std::string> all;
    all.reserve(paths.size());
    for (const std::string_view path : paths) {
      all.push_back(expression_for(path, facts_.model));
    }
    return all.empty() ? std::vector<std::string>{"model"} : all;
  }

  [[nodiscard]] std::string root() const { return expressions(facts_.trained_models).front(); }

  // Inside any wrapper, such as a LightningModule.
  [[nodiscard]] std::string network() const {
    return facts_.transformers_model != nullptr ? expression(*facts_.transformers_model) : root();
  }

  [[nodiscard]] std::string layers(const std::vector<std::string_view>& models) const {
    constexpr size_t kMostLists = 4;
    std::set<std::string_view> types;
    std::vector<std::string_view> lists;
    for (const Layer& layer : facts_.model.layers()) {
      if (models.empty() ||
          std::ranges::count(models, facts_.model.outermost(*layer.module)) != 0) {
        types.insert(layer.module->type);
        if (lists.empty() || lists.back() != layer.module->parent()) {
          lists.push_back(layer.module->parent());
        }
      }
    }
    const auto is_stray = [&](const auto& entry) {
      const ModelPart& part = entry.second;
      return part.layer == kNoLayer && part.path != part.parent() &&
             std::ranges::count(lists, part.parent()) != 0;
    };
    if (!lists.empty() && lists.size() <= kMostLists &&
        std::ranges::none_of(facts_.model.parts(), is_stray)) {
      return format("[*{}.children()]", fmt::join(expressions(lists), ".children(), *"));
    }
    // A type such as Sequential is also that of modules which are no layers.
    const auto shares_type = [&](const auto& entry) {
      const ModelPart& part = entry.second;
      return types.contains(part.type) &&
             (part.layer == kNoLayer || facts_.model.layers()[part.layer].module != &part);
    };
    if (std::ranges::any_of(facts_.model.parts(), shares_type)) {
      std::vector<std::string_view> paths;
      for (const Layer& layer : facts_.model.layers()) {
        if (std::ranges::count(lists, layer.module->parent()) != 0) {
          paths.push_back(layer.module->path);
        }
      }
      return format("[{}]", fmt::join(expressions(paths), ", "));
    }
    const std::vector<std::string> roots = expressions(models);
    return format("[m for {}.modules() if type(m).__name__ in {}]",
                  roots.size() == 1 ? "m in " + roots.front()
                                    : format("r in ({}) for m in r", fmt::join(roots, ", ")),
                  python_list(types));
  }

  [[nodiscard]] How free_dead() const {
    return {"", advise(Finding(device_.predictor->dead()), device_.process().directory()).remedy};
  }

  [[nodiscard]] How efficient_attention() const {
    const std::vector<const PlannedBlock*> matrices = attention_matrices(workload_);
    const PlannedBlock& matrix = *matrices.front();
    const Origin& origin = matrix.place->origin;
    const std::optional<Frame>& line = origin.library ? origin.library : origin.user;
    const std::string at = line ? " at " + file_and_line(*line, device_.process().directory()) : "";
    if (is_in_math_attention(*matrix.place) && matrix.dims.rank == 3) {
      return {"torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]",
              format("The call{} falls back on plain operators, since the fused kernels take only "
                     "4-D tensors.",
                     at)};
    }
    if (is_in_math_attention(*matrix.place)) {
      return {
          "with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):",
          format("The call{} falls back on plain operators. The fused kernels take only 4-D "
                 "tensors, so flatten any further dimensions into the batch. Inside this line, "
                 "PyTorch stops with an error and lists whatever else is in their way.",
                 at)};
    }
    if (is_in_multihead_attention(*matrix.place)) {
      return {"need_weights=False", format("Add it to the call of MultiheadAttention{}.", at)};
    }
    std::set<const Place*> places;
    std::set<std::string> calls;
    for (const PlannedBlock* one : matrices) {
      const bool is_new =
          places.insert(one->place).second && is_in_switchable_attention(*one->place);
      if (const ModelPart* model = is_new ? transformers_model_of(*one, facts_.model) : nullptr) {
        calls.insert(expression(*model) + ".set_attn_implementation(\"sdpa\")");
      }
    }
    if (!calls.empty()) {
      return {format("{}", fmt::join(calls, "; "))};
    }
    return {"torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)",
            format("It takes the place of the softmax{} and the products around it.", at)};
  }

  [[nodiscard]] How chunked_loss() const {
    const std::string head = expression(*largest_loss(workload_).second);
    const char* place =
        facts_.loop == TrainingLoop::kTrainer     ? "Use it in Trainer.compute_loss, where it takes"
        : facts_.loop == TrainingLoop::kLightning ? "Use it in training_step, where it takes"
                                                  : "It takes";
    return {format("loss = sum(torch.utils.checkpoint.checkpoint(lambda h, y: "
                   "torch.nn.functional.cross_entropy("
                   "{0}(h).float(), y, reduction=\"sum\"), h, y, use_reentrant=False) for h, y in "
                   "zip(hidden.flatten(0, -2).split({1}), "
                   "labels.flatten().split({1}))) / (labels != -100).sum()",
                   head, kLossChunkRows),
            format("{} the place of {} and the loss: hidden is that module's input, and labels are "
                   "the targets of its rows.",
                   place, head)};
  }

  [[nodiscard]] How bf16_weights() const {
    if (const Place* upcast = upcast_of_weights(workload_);
        upcast != nullptr && upcast->origin.user) {
      return {
          "",
          format("The weights were in 16 bits until {} made them float32, at {}. Take that out.",
                 printable(upcast->origin.called),
                 file_and_line(*upcast->origin.user, device_.process().directory()))};
    }
    if (facts_.loop == TrainingLoop::kLightning) {
      return {"Trainer(precision=\"bf16-true\")"};
    }
    return {format("{}.to(torch.bfloat16)",
                   fmt::join(expressions(facts_.models), ".to(torch.bfloat16); ")),
            format("Do it before the model is moved to the GPU, and give it bfloat16 inputs.{}",
                   workload_.uses_autocast
                       ? " If autocast is to float16, make it bfloat16 and drop the GradScaler."
                       : "")};
  }

  [[nodiscard]] How lora() const {
    const std::string model = network();
    const std::set<std::string_view> heads = task_heads(workload_);
    const std::string config =
        format("peft.LoraConfig(r={}, target_modules={}{})", kLoraRank,
               python_list(lora_targets(workload_)),
               heads.empty() ? "" : ", modules_to_save=" + python_list(heads));
    // Lightning takes only its own kind of module, and not PEFT's wrapper.
    return {facts_.loop == TrainingLoop::kLightning && model == root()
                ? format("import peft; peft.inject_adapter_in_model({}, {})", config, model)
                : format("import peft; {0} = peft.get_peft_model({0}, {1})", model, config),
            "Do it before the optimizer is made."};
  }

  [[nodiscard]] How checkpointing(uint64_t count) const {
    // transformers' own switch makes the input need a gradient, and so runs backward through layers
    // that are frozen.
    const std::vector<Layer>& all = facts_.model.layers();
    const auto first = std::ranges::find_if(all, [&](const Layer& layer) {
      return facts_.transformers_model != nullptr &&
             facts_.transformers_model->contains(*layer.module);
    });
    if (first == all.end() ||
        (!first->gets_gradients && std::ranges::any_of(all, &Layer::gets_gradients))) {
      return {format(
          "from torch.distributed._composable import checkpoint; [checkpoint(m) for m in {}{}]",
          layers(facts_.trained_models), count != 0 ? format("[:{}]", count) : "")};
    }
    if (facts_.loop == TrainingLoop::kTrainer && count == 0) {
      return {"TrainingArguments(gradient_checkpointing=True)"};
    }
    return {format(
        "{}.gradient_checkpointing_enable(){}", expression(*facts_.transformers_model),
        count != 0 ? format("; [setattr(m, \"gradient_checkpointing\", False) for m in {}[{}:]]",
                            layers(facts_.trained_models), count)
                   : "")};
  }

  [[nodiscard]] How accumulate(uint64_t parts) const {
    const uint64_t part = (facts_.batch_size + parts - 1) / parts;
    const std::string loader = format("Give the DataLoader batch_size={}.", part);
    const std::string multiply =
        format("If it accumulates already, multiply that number by {}.", parts);
    return by_loop(
        {{format("for x, y in zip(inputs.chunk({0}{2}), targets.chunk({0}{2})): (loss_fn({1}(x), "
                 "y) / {0}).backward()",
                 parts, root(), facts_.is_sequence_first ? ", 1" : ""),
          "Then step the optimizer once."},
         {format("Accelerator(gradient_accumulation_steps={})", parts),
          format("{} Run each step inside accelerator.accumulate({}). {}", loader, root(),
                 multiply)},
         {format("Trainer(accumulate_grad_batches={})", parts), loader + " " + multiply},
         {format(
              "TrainingArguments(per_device_train_batch_size={}, gradient_accumulation_steps={})",
              part, parts),
          multiply}});
  }

  [[nodiscard]] How optimizer(std::string_view in_trainer, const std::string& call,
                              const std::string& where) const {
    return {facts_.loop == TrainingLoop::kTrainer
                ? format("TrainingArguments(optim=\"{}\")", in_trainer)
                : call,
            where};
  }

  [[nodiscard]] How shard(uint64_t gpus) const {
    const std::string by_hand = format(
        "from torch.distributed.fsdp import fully_shard; [fully_shard(m) for m in [*{}, {}]]",
        layers(facts_.models),
        facts_.loop == TrainingLoop::kLightning
            ? network()
            : format("{}", fmt::join(expressions(facts_.models), ", ")));
    const std::string launch = format("Start it with torchrun --nproc-per-node {}.", gpus);
    const bool has_policy = facts_.transformers_model != nullptr;
    return by_loop(
        {{by_hand,
          "Do it before the model is moved to the GPU and the optimizer is made. " + launch},
         {format("Accelerator(fsdp_plugin=accelerate.FullyShardedDataParallelPlugin(fsdp_version=2,"
                 " auto_wrap_policy=\"transformer_based_wrap\"{}))",
                 has_policy ? ""
                            : ", transformer_cls_names_to_wrap=" +
                                  python_list({facts_.model.layers().front().module->type})),
          launch},
         {by_hand,
          format("Put it in configure_model(). Give Trainer devices={0} and "
                 "strategy=ModelParallelStrategy(data_parallel_size={0}, tensor_parallel_size=1).",
                 gpus)},
         {"TrainingArguments(fsdp=True, fsdp_config={\"version\": 2})", launch}});
  }

  const DeviceReport& device_;
  const Workload& workload_;
  const JobFacts& facts_;
};

}  // namespace

How how_to(const Remedy& remedy, const DeviceReport& device) {
  return HowWriter(device, device.predictor->workload()).write(remedy);
}

std::string how_text(const Remedies& remedies, const DeviceReport& device) {
  std::vector<std::string> lines;
  for (const Remedy& remedy : remedies) {
    const How how = how_to(remedy, device);
    lines.push_back(how.line.empty() ? how.where : how.line);
  }
  return format("{}", fmt::join(lines, "\n"));
}

}  // namespace vramtap::tools
