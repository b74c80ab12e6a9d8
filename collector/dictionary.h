// Turns the ring's definitions into the trace's: addresses and bytecode offsets become source
// lines.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "collector/census/retainer_finder.h"
#include "collector/symbols/python_code.h"
#include "collector/symbols/resolver.h"
#include "proto/ring/definition.h"
#include "trace.pb.h"

namespace vramtap::collector {

class Dictionary {
 public:
  // Devices and pools are passed back as well, since the sampler and the ledger need them at once.
  struct Added {
    std::optional<pb::Device> device;
    std::optional<pb::Pool> pool;
  };

  // Ignores a record that is too short for its type.
  Added add(ring::Definition type, uint32_t id, std::string_view bytes);

  void update(const pb::Device& device) { *unwritten_.add_devices() = device; }
  void add_card(const pb::Card& card) { *unwritten_.add_cards() = card; }
  void add_note(const std::string& sentence) { unwritten_.add_notes(sentence); }

  RetainerFinder& retainer_finder() { return retainer_finder_; }

  // True if every address has been resolved.
  bool wait_for_symbols(std::chrono::milliseconds limit) { return resolver_.wait(limit); }

  // Everything that has been added or resolved since the last call.
  pb::Definitions take_unwritten();

 private:
  uint32_t string_id(const std::string& text);
  void add_module(uint32_t id, std::string_view bytes);
  void add_chain(uint32_t id, std::string_view bytes, bool python);
  void add_stack(uint32_t id, std::string_view bytes);
  void add_shape(uint32_t id, std::string_view bytes);
  uint32_t native_location(uint64_t frame);
  uint32_t python_location(uint64_t frame);
  void add_frame(pb::Location& location, const SourceFrame& frame);

  pb::Definitions unwritten_;
  std::unordered_map<std::string, uint32_t> strings_;
  std::unordered_map<uint32_t, std::shared_ptr<const ModuleFile>> modules_;
  std::unordered_map<uint32_t, PythonCode> codes_;
  std::unordered_map<uint32_t, uint32_t> node_names_;  // to strings
  std::unordered_map<uint64_t, uint32_t> native_locations_;
  std::unordered_map<uint64_t, uint32_t> python_locations_;
  uint32_t last_location_ = 0;
  RetainerFinder retainer_finder_{unwritten_};
  Resolver resolver_;
};

}  // namespace vramtap::collector
