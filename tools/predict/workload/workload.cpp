#include "tools/predict/workload/workload.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace vramtap::tools {

void PlannedBlock::scale(double factor) {
  const double most = static_cast<double>(plausible(UINT64_MAX));
  bytes = static_cast<uint64_t>(std::min(std::ceil(static_cast<double>(bytes) * factor), most));
}

void PlannedBlock::set_float_bytes(uint8_t to) {
  if (float_bytes != 0) {
    scale(static_cast<double>(to) / std::exchange(float_bytes, to));
  }
}

void PlannedBlock::drop_at(Position position) {
  death = std::min(death, position);
  saved_by = Operator::kNone;
  is_saved_for_weight = false;
  ends_in_backward = stage == Stage::kRecompute || stage == Stage::kBackward;
}

PlannedBlock PlannedBlock::copy_for(Position from, Position until) const {
  PlannedBlock copy = *this;
  copy.birth = from;
  copy.death = copy.last_use = kNever;
  copy.drop_at(until);
  return copy;
}

PlannedBlock PlannedBlock::moved(const std::function<Position(Position)>& to) const {
  PlannedBlock copy = *this;
  for (Position* position : {&copy.birth, &copy.death, &copy.last_use}) {
    *position = *position != kNever ? to(*position) : kNever;
  }
  return copy;
}

void Workload::settle(const PlannedBlocks& added) {
  std::erase_if(blocks, [](const PlannedBlock& block) { return block.bytes == 0; });
  const auto old = static_cast<ptrdiff_t>(blocks.size());
  std::ranges::copy_if(added, std::back_inserter(blocks), &PlannedBlock::bytes);
  std::ranges::stable_sort(blocks.begin() + old, blocks.end(), {}, &PlannedBlock::birth);
  std::ranges::inplace_merge(blocks, blocks.begin() + old, {}, &PlannedBlock::birth);

  std::vector<std::pair<Position, Position*>> ends;
  for (PlannedBlock& block : blocks) {
    for (Position* position : {&block.death, &block.last_use}) {
      if (*position != kNever) {
        ends.emplace_back(std::max(*position, block.birth), position);
      }
    }
  }
  std::ranges::stable_sort(ends, {}, &std::pair<Position, Position*>::first);
  Position next = 0;
  auto unborn = blocks.begin();
  const auto number_births_up_to = [&](Position limit) {
    for (; unborn != blocks.end() && unborn->birth <= limit; ++unborn) {
      unborn->birth = next++;
    }
  };
  for (const auto& [position, field] : ends) {
    number_births_up_to(position);
    *field = next++;
  }
  number_births_up_to(kNever);
  end = next;
}

uint64_t Workload::bytes_of(Purpose purpose) const {
  uint64_t bytes = 0;
  for (const PlannedBlock& block : blocks) {
    bytes += block.purpose == purpose ? block.bytes : 0;
  }
  return bytes;
}

std::vector<Pass> passes_of(BlockSpan blocks) {
  const auto is_in = [](Stage stage) {
    return [stage](const PlannedBlock& block) { return block.stage == stage; };
  };
  const auto is_in_backward = [](const PlannedBlock& block) {
    return block.stage == Stage::kBackward || block.stage == Stage::kRecompute;
  };
  const auto up_to_last = [](auto first, auto end, auto is_wanted) {
    while (end != first && !is_wanted(end[-1])) {
      --end;
    }
    return BlockSpan(first, end);
  };
  std::vector<Pass> passes;
  auto start = std::ranges::find_if(blocks, is_in(Stage::kForward));
  while (start != blocks.end()) {
    const auto turn = std::find_if(start, blocks.end(), is_in_backward);
    const auto next = std::find_if(turn, blocks.end(), is_in(Stage::kForward));
    Pass pass{up_to_last(start, turn, is_in(Stage::kForward)),
              up_to_last(turn, next, is_in_backward)};
    pass.forward_end =
        turn != blocks.end() ? turn->birth - 2 * kJust : pass.forward.back().birth + kJust;
    pass.backward_end = pass.whole().back().birth;
    const Position limit = next != blocks.end() ? next->birth : kNever;
    for (const PlannedBlock& block : pass.whole()) {
      if (block.ends_in_backward && block.death < limit) {
        pass.backward_end = std::max(pass.backward_end, block.death);
      }
    }
    passes.push_back(pass);
    start = next;
  }
  return passes;
}

std::map<const ModelPart*, Position> backward_ends(const Pass& pass) {
  std::map<const ModelPart*, Position> ends;
  for (const PlannedBlock& block : pass.backward) {
    // The gradient of a tied weight may count as the head's, though the embedding makes it last.
    if (block.made_by != Operator::kEmbedding) {
      ends[block.module] = block.birth + kJust;
    }
  }
  return ends;
}

std::vector<BlockSpan> layer_calls(BlockSpan blocks) {
  std::vector<BlockSpan> calls;
  int layer = kNoLayer;
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    // Backward makes some blocks between two nodes, in no module.
    if (block->module->path.empty()) {
      continue;
    }
    if (const int before = std::exchange(layer, block->module->layer);
        layer != before && layer != kNoLayer) {
      calls.emplace_back(block, block);
    }
    if (layer != kNoLayer) {
      calls.back() = {calls.back().begin(), block + 1};
    }
  }
  return calls;
}

std::vector<LinearCall> linear_calls(BlockSpan blocks) {
  std::vector<LinearCall> calls;
  std::unordered_map<uint64_t, std::vector<PlannedBlock*>> by_elements;
  for (PlannedBlock& block : blocks) {
    if (!block.is_activation() || block.float_bytes == 0 || block.dims.elements == 0) {
      continue;
    }
    const Dims& weight = block.module->weight;
    if (block.made_by != Operator::kLinear || weight.rank != 2) {
      by_elements[block.dims.elements].push_back(&block);
      continue;
    }
    auto& candidates = by_elements[block.dims.rows() * (weight.elements / block.dims.width)];
    while (!candidates.empty() && candidates.back()->death < block.birth) {
      candidates.pop_back();
    }
    calls.push_back({candidates.empty() ? nullptr : candidates.back(), &block});
  }
  return calls;
}

std::function<Position(Position)> squeezed_after(Position after, Position first, Position last) {
  return [=](Position position) {
    return after + kJust * (1 + (std::min(position, last) - first) / (last - first + 1));
  };
}

}  // namespace vramtap::tools
