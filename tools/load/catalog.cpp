#include "tools/load/catalog.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "proto/trace/secrets.h"

namespace vramtap::tools {
namespace {

constexpr int kMostCallers = 8;  // backward inside backward; a damaged file may hold a loop
// A small damaged file could expand to a huge stack: a location may stand for many frames, and a
// chain may repeat it.
constexpr size_t kMostFrames = 2048;
constexpr size_t kMostFrameText = size_t{512} << 10;

size_t text_in(std::span<const Frame> frames) {
  size_t bytes = 0;
  for (const Frame& frame : frames) {
    bytes += frame.function.size() + frame.file.size() + frame.module.size();
  }
  return bytes;
}

template <class Messages, class Map>
void move_by_id(Messages& messages, Map& map) {
  for (auto& message : messages) {
    if (const uint32_t id = message.id(); id != 0) {
      map[id] = std::move(message);
    }
  }
}

// Also gives back the memory of the map's buckets.
template <class Map>
void keep_only(const std::set<uint32_t>& ids, Map& map) {
  Map kept;
  for (const uint32_t id : ids) {
    kept.insert(map.extract(id));
  }
  map = std::move(kept);
}

std::string_view variable_of(const pb::Process& process, std::string_view name) {
  const auto found = std::ranges::find(process.variables(), name, &pb::Variable::name);
  return found != process.variables().end() ? std::string_view(found->value()) : "";
}

}  // namespace

std::string_view dry_card_of(const pb::Process& process) {
  return variable_of(process, "VRAMTAP_DRY_CARD");
}

void Catalog::add(pb::Definitions& definitions) {
  if (definitions.has_process()) {
    has_process_ = true;
    process_ = definitions.process();
    trace::remove_secrets(process_);  // traces of format 1 were not redacted
  }
  for (const pb::Device& device : definitions.devices()) {
    devices_[device.ordinal()].MergeFrom(device);
  }
  notes_.insert(notes_.end(), definitions.notes().begin(), definitions.notes().end());
  for (pb::Card& card : *definitions.mutable_cards()) {
    for (pb::Holder& holder : *card.mutable_holders()) {
      holder.set_name(trace::without_secrets(holder.name()));
    }
  }
  cards_.insert(cards_.end(), definitions.cards().begin(), definitions.cards().end());
  for (const pb::Variable& package : definitions.packages()) {
    packages_[package.name()] = package.value();
  }
  for (const pb::DryFact& fact : definitions.dry_facts()) {
    pb::DryFact& kept = dry_facts_[{fact.kind(), fact.scope(), fact.stack(), fact.name()}];
    const uint64_t below = std::max(kept.below(), fact.below());
    const uint64_t above = std::max(kept.above(), fact.above());
    kept = fact;
    kept.set_below(below);
    kept.set_above(above);
  }
  for (const pb::Stack& stack : definitions.stacks()) {
    if (stack.forward_chain() != 0) {
      forward_chains_.insert(stack.forward_chain());
    }
  }
  move_by_id(*definitions.mutable_shapes(), shapes_);
  move_by_id(*definitions.mutable_retainers(), retainers_);
  move_by_id(*definitions.mutable_nn_modules(), nn_modules_);
  move_by_id(*definitions.mutable_pools(), pools_);
  move_by_id(*definitions.mutable_mark_names(), mark_names_);
  move_by_id(*definitions.mutable_allocator_settings(), allocator_settings_);
  move_by_id(*definitions.mutable_strings(), strings_);
  move_by_id(*definitions.mutable_locations(), locations_);
  move_by_id(*definitions.mutable_chains(), chains_);
  move_by_id(*definitions.mutable_stacks(), stacks_);
}

void Catalog::trim(std::set<uint32_t> stacks) {
  for (const auto& [key, fact] : dry_facts_) {
    stacks.insert(fact.stack());
  }
  for (uint32_t id : std::set(stacks)) {
    do {
      id = find_or_empty(stacks_, id).caller();
    } while (stacks.insert(id).second);
  }
  keep_only(stacks, stacks_);
  std::set<uint32_t> chains;
  std::set<uint32_t> locations;
  std::set<uint32_t> strings;
  for (const auto& [id, stack] : stacks_) {
    chains.insert({stack.native_chain(), stack.python_chain(), stack.forward_chain()});
    strings.insert(stack.node());
  }
  keep_only(chains, chains_);
  for (const auto& [id, chain] : chains_) {
    locations.insert(chain.locations().begin(), chain.locations().end());
  }
  keep_only(locations, locations_);
  for (const auto& [id, location] : locations_) {
    strings.insert(location.module());
    for (const pb::Frame& frame : location.frames()) {
      strings.insert({frame.function(), frame.file()});
    }
  }
  keep_only(strings, strings_);
  keep_only({}, shapes_);
  keep_only({}, retainers_);
  keep_only({}, nn_modules_);
  forward_chains_.clear();
  is_trimmed_ = true;
}

std::string_view Catalog::variable(std::string_view name) const {
  return variable_of(process_, name);
}

bool Catalog::has_variable(std::string_view name) const {
  return std::ranges::count(process_.variables(), name, &pb::Variable::name) != 0;
}

bool Catalog::has_package_at_least(const std::string& name, int major, int minor) const {
  const auto found = packages_.find(name);
  if (found == packages_.end()) {
    return false;
  }
  const std::string_view text = found->second;
  std::pair<int, int> version;
  const char* point = std::from_chars(text.begin(), text.end(), version.first).ptr;
  std::from_chars(point == text.end() ? point : point + 1, text.end(), version.second);
  return version >= std::pair(major, minor);
}

void Catalog::append_chain(uint32_t id, std::vector<Frame>& frames) const {
  size_t bytes = text_in(frames);
  for (const uint32_t location_id : find_or_empty(chains_, id).locations()) {
    if (frames.size() >= kMostFrames || bytes >= kMostFrameText) {
      return;
    }
    const size_t start = frames.size();
    const pb::Location& location = find_or_empty(locations_, location_id);
    Frame frame{.python = location.python(),
                .module = text(location.module()),
                .address = location.address()};
    if (location.frames().empty()) {
      frames.push_back(frame);
    }
    for (const pb::Frame& source : location.frames()) {
      frame.function = text(source.function());
      frame.file = text(source.file());
      frame.line = source.line();
      frame.digest = source.digest();
      frames.push_back(frame);
    }
    bytes += text_in(std::span(frames).subspan(start));
  }
}

std::vector<Frame> Catalog::frames_of(uint32_t chain) const {
  std::vector<Frame> frames;
  append_chain(chain, frames);
  return frames;
}

const pb::Shape* Catalog::shape(uint32_t id) const {
  const auto found = shapes_.find(id);
  return found != shapes_.end() ? &found->second : nullptr;
}

const pb::Retainer* Catalog::retainer(uint32_t id) const {
  const auto found = id != 0 ? retainers_.find(id) : retainers_.end();
  return found != retainers_.end() ? &found->second : nullptr;
}

std::string_view Catalog::module_path(uint32_t id, int depth) const {
  constexpr int kDeepest = 32;
  if (id == 0 || depth == kDeepest) {
    return {};
  }
  const pb::NnModule& module = find_or_empty(nn_modules_, id);
  const std::string_view own = module.path();
  const std::string_view caller = module_path(module.outer(), depth + 1);
  const auto model_of = [](std::string_view path) { return path.substr(0, path.find('.')); };
  const bool is_inside = own.starts_with(caller) && own.substr(caller.size()).starts_with('.');
  const bool is_in_another_model = model_of(own) != own && model_of(own) != model_of(caller);
  return caller.empty() || is_inside || is_in_another_model ? own : caller;
}

Stack Catalog::stack(StackId id) const {
  const pb::Stack* part = &find_or_empty(stacks_, static_cast<uint32_t>(id));
  Stack stack{.node = text(part->node()),
              .forward = frames_of(part->forward_chain()),
              .python_chain = part->python_chain(),
              .records_graph = part->records_graph(),
              .may_record_graph = part->records_graph() || process_.has_snapshot(),
              .is_whole_line = process_.has_snapshot() && part->native_chain() == 0,
              .in_python_gc = part->in_python_gc()};
  stack.frames.reserve(find_or_empty(chains_, part->native_chain()).locations_size() +
                       find_or_empty(chains_, part->python_chain()).locations_size());
  append_chain(part->native_chain(), stack.frames);
  append_chain(part->python_chain(), stack.frames);
  stack.own_frames = stack.frames.size();
  for (int count = 0; part->caller() != 0 && count < kMostCallers; ++count) {
    part = &find_or_empty(stacks_, part->caller());
    // In a C++ program, the caller's native frames are all that it has.
    append_chain(part->python_chain() != 0 ? part->python_chain() : part->native_chain(),
                 stack.frames);
  }
  return stack;
}

}  // namespace vramtap::tools
