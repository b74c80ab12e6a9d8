#include "collector/dictionary.h"

#include <spdlog/fmt/fmt.h>

#include <cstring>
#include <span>
#include <utility>

#include "collector/symbols/names.h"
#include "proto/ring/dry_fact.h"
#include "proto/trace/limits.h"

namespace vramtap::collector {
namespace {

// Takes a struct off the front of `bytes`.
template <class Head>
std::optional<Head> take(std::string_view& bytes) {
  Head head{};
  if (bytes.size() < sizeof head) {
    return std::nullopt;
  }
  std::memcpy(&head, bytes.data(), sizeof head);
  bytes.remove_prefix(sizeof head);
  return head;
}

static_assert(std::max(ring::kMaxNativeFrames, ring::kMaxPythonFrames) <=
              trace::kMaxLocationsInChain);
static_assert(ring::kMaxDimensions <= trace::kMaxDimensions);

// A reader would refuse the whole chunk for one text that is too long.
std::string shortened(std::string_view text) {
  return std::string(text.substr(0, trace::kMaxTextBytes));
}

// Formats the UUID as nvidia-smi does.
std::string uuid_text(const ring::DeviceHead& head) {
  std::string text = "GPU";
  for (size_t index = 0; index < sizeof head.uuid; ++index) {
    const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", head.uuid[index]);
  }
  return text;
}

std::optional<pb::Device> parse_device(uint32_t id, std::string_view bytes) {
  const auto head = take<ring::DeviceHead>(bytes);
  if (!head) {
    return std::nullopt;
  }
  pb::Device device;
  device.set_ordinal(id);
  device.set_uuid(uuid_text(*head));
  device.set_name(shortened(bytes));
  device.set_total(head->total);
  device.set_limited(head->limited != 0);
  return device;
}

std::optional<pb::Pool> parse_pool(uint32_t id, std::string_view bytes) {
  const auto head = take<ring::PoolHead>(bytes);
  if (!head) {
    return std::nullopt;
  }
  pb::Pool pool;
  pool.set_id(id);
  pool.set_name(shortened(bytes));
  pool.set_parent(static_cast<uint32_t>(head->parent));
  pool.set_detail(static_cast<uint32_t>(head->detail));
  return pool;
}

std::optional<pb::DryFact> parse_dry_fact(std::string_view bytes) {
  const auto head = take<DryFactHead>(bytes);
  if (!head) {
    return std::nullopt;
  }
  pb::DryFact fact;
  fact.set_kind(static_cast<uint32_t>(head->kind));
  fact.set_scope(static_cast<uint32_t>(head->scope));
  fact.set_name(shortened(bytes));
  fact.set_stack(static_cast<uint32_t>(head->stack));
  fact.set_below(head->below);
  fact.set_above(head->above);
  fact.set_number(head->number);
  return fact;
}

}  // namespace

Dictionary::Added Dictionary::add(ring::Definition type, uint32_t id, std::string_view bytes) {
  Added added;
  switch (type) {
    case ring::Definition::kModule:
      add_module(id, bytes);
      break;
    case ring::Definition::kCode:
      codes_[id] = parse_python_code(bytes).value_or(PythonCode{});
      break;
    case ring::Definition::kNativeChain:
    case ring::Definition::kPythonChain:
      add_chain(id, bytes, type == ring::Definition::kPythonChain);
      break;
    case ring::Definition::kNodeName:
      node_names_[id] = string_id(node_name(bytes));
      break;
    case ring::Definition::kStack:
      add_stack(id, bytes);
      break;
    case ring::Definition::kDevice:
      added.device = parse_device(id, bytes);
      break;
    case ring::Definition::kPool:
      added.pool = parse_pool(id, bytes);
      break;
    case ring::Definition::kShape:
      add_shape(id, bytes);
      break;
    case ring::Definition::kMarkName:
    case ring::Definition::kAllocatorSettings: {
      pb::String& name = type == ring::Definition::kMarkName ? *unwritten_.add_mark_names()
                                                             : *unwritten_.add_allocator_settings();
      name.set_id(id);
      name.set_text(shortened(bytes));
      break;
    }
    case ring::Definition::kNote:
      add_note(shortened(bytes));
      break;
    case ring::Definition::kNnModule:
      if (const auto head = take<ring::NnModuleHead>(bytes)) {
        retainer_finder_.add_called_module(id, *head);
      }
      break;
    case ring::Definition::kCensusPart:
      retainer_finder_.add_part(id, bytes);
      break;
    case ring::Definition::kDryFact:
      if (const std::optional<pb::DryFact> fact = parse_dry_fact(bytes)) {
        *unwritten_.add_dry_facts() = *fact;
      }
      break;
  }
  if (added.device) {
    update(*added.device);
  }
  if (added.pool) {
    *unwritten_.add_pools() = *added.pool;
  }
  return added;
}

uint32_t Dictionary::string_id(const std::string& text) {
  if (text.empty()) {
    return 0;
  }
  const auto [entry, is_new] =
      strings_.try_emplace(shortened(text), static_cast<uint32_t>(strings_.size() + 1));
  if (is_new) {
    pb::String& string = *unwritten_.add_strings();
    string.set_id(entry->second);
    string.set_text(entry->first);
  }
  return entry->second;
}

void Dictionary::add_module(uint32_t id, std::string_view bytes) {
  if (const auto head = take<ring::ModuleHead>(bytes)) {
    const size_t size = std::min<size_t>(head->build_id_size, sizeof head->build_id);
    modules_[id] = std::make_shared<const ModuleFile>(ModuleFile{
        .path = std::string(bytes), .build_id = {head->build_id, head->build_id + size}});
  }
}

void Dictionary::add_chain(uint32_t id, std::string_view bytes, bool python) {
  pb::Chain& chain = *unwritten_.add_chains();
  chain.set_id(id);
  bytes = bytes.substr(0, trace::kMaxLocationsInChain * sizeof(uint64_t));
  while (const auto frame = take<uint64_t>(bytes)) {
    chain.add_locations(python ? python_location(*frame) : native_location(*frame));
  }
}

void Dictionary::add_stack(uint32_t id, std::string_view bytes) {
  if (const auto parts = take<ring::StackParts>(bytes)) {
    pb::Stack& stack = *unwritten_.add_stacks();
    stack.set_id(id);
    stack.set_native_chain(parts->native_chain);
    stack.set_python_chain(parts->python_chain);
    stack.set_node(node_names_[parts->node_name]);
    stack.set_caller(static_cast<uint32_t>(parts->caller));
    stack.set_forward_chain(parts->forward_chain);
    stack.set_records_graph(parts->records_graph != 0);
    stack.set_in_python_gc(parts->in_python_gc != 0);
  }
}

void Dictionary::add_shape(uint32_t id, std::string_view bytes) {
  const auto head = take<ring::ShapeHead>(bytes);
  if (!head || head->dimensions > trace::kMaxDimensions ||
      head->dimensions > bytes.size() / sizeof(int64_t)) {
    return;
  }
  pb::Shape& shape = *unwritten_.add_shapes();
  shape.set_id(id);
  std::string_view sizes = bytes.substr(0, head->dimensions * sizeof(int64_t));
  shape.set_dtype(shortened(bytes.substr(sizes.size())));
  while (const auto size = take<int64_t>(sizes)) {
    shape.add_sizes(*size);
  }
  shape.set_item_bytes(head->item_bytes);
}

// A location is written at once as a module and an address, and again when its names are resolved.
uint32_t Dictionary::native_location(uint64_t frame) {
  uint32_t& id = native_locations_[frame];
  if (id == 0) {
    id = ++last_location_;
    pb::Location& location = *unwritten_.add_locations();
    location.set_id(id);
    location.set_address(ring::address_of(frame));
    if (const auto module = modules_.find(ring::module_of(frame)); module != modules_.end()) {
      location.set_module(string_id(module->second->path));
      resolver_.ask({id, module->second, location.address()});
    }
  }
  return id;
}

uint32_t Dictionary::python_location(uint64_t frame) {
  uint32_t& id = python_locations_[frame];
  if (id == 0) {
    id = ++last_location_;
    const PythonCode& code = codes_[ring::code_of(frame)];
    pb::Location& location = *unwritten_.add_locations();
    location.set_id(id);
    location.set_python(true);
    const SourceFrame line{code.name, code.file, line_at(code, ring::offset_of(frame))};
    add_frame(location, line);
    resolver_.ask({.location = id, .python = line});
  }
  return id;
}

void Dictionary::add_frame(pb::Location& location, const SourceFrame& frame) {
  pb::Frame& added = *location.add_frames();
  added.set_function(string_id(frame.function));
  added.set_file(string_id(frame.file));
  added.set_line(frame.line);
  added.set_digest(frame.digest);
}

pb::Definitions Dictionary::take_unwritten() {
  for (const Resolver::Result& result : resolver_.take_results()) {
    pb::Location& location = *unwritten_.add_locations();
    location.set_id(result.request.location);
    location.set_python(result.request.module == nullptr);
    location.set_module(location.python() ? 0 : string_id(result.request.module->path));
    location.set_address(result.request.address);
    // The outermost are kept, since the last is the function itself.
    const size_t kept = std::min<size_t>(result.frames.size(), trace::kMaxFramesInLocation);
    for (const SourceFrame& frame : std::span(result.frames).last(kept)) {
      add_frame(location, frame);
    }
    if (const std::optional<Package>& package = result.package) {
      pb::Variable& variable = *unwritten_.add_packages();
      variable.set_name(package->name);
      variable.set_value(shortened(package->version));
    }
  }
  return std::exchange(unwritten_, {});
}

}  // namespace vramtap::collector
