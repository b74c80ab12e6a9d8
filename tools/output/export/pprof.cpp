#include <map>

#include "proto/ring/text.h"
#include "tools/output/export/dead_levels.h"
#include "tools/output/export/formats.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"
#include "viewers.pb.h"

namespace vramtap::tools {
namespace {

class Profile {
 public:
  explicit Profile(bool has_dead) : has_dead_(has_dead) {
    index_of("");
    add_type("inuse_objects", "count");
    add_type("inuse_space", "bytes");
    if (has_dead) {
      add_type("dead_space", "bytes");
      profile_.set_default_type(index_of("inuse_space"));
    }
  }

  void add(const Site& site, const DeviceReport& device) {
    viewers::PprofProfile::Sample& sample = *profile_.add_samples();
    sample.add_values(static_cast<int64_t>(site.count));
    sample.add_values(static_cast<int64_t>(site.bytes));
    if (has_dead_) {
      sample.add_values(static_cast<int64_t>(site.dead));
    }
    // pprof ranks by the innermost frame, which in a framework is always its allocator. So the
    // native frames inside Python give way to the operator.
    const std::vector<Frame>& frames = site.place->stack.frames;
    const bool has_python = std::ranges::any_of(frames, &Frame::python);
    if ((has_python && !site.place->origin.op.empty()) || frames.empty()) {
      sample.add_locations(location_of(
          {.function = frames.empty() ? "(no stack)" : std::string_view(site.place->origin.op)}));
    }
    for (const Frame& frame : frames) {
      if (frame.python || !has_python) {
        sample.add_locations(location_of(frame));
      }
    }
    label(sample, "process", process_device_text(device));
    label(sample, "dry", dry_card_of(device.process()));
    label(sample, "category", name_of(site.category));
    label(sample, "pool", site.pool);
    label(sample, "library", site.place->origin.asked_by);
    label(sample, "tensor", site.shape != nullptr ? tensor_text(*site.shape) : "");
    if (const auto line =
            site.last_use != nullptr ? line_of(site.last_use->origin) : std::nullopt) {
      label(sample, "last_use", file_and_line(*line, device.process().directory()));
    }
  }

  [[nodiscard]] std::string bytes() const { return profile_.SerializeAsString(); }

 private:
  int64_t index_of(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(std::string(text), strings_.size());
    if (is_new) {
      profile_.add_strings(printable(text));
    }
    return entry->second;
  }

  void add_type(std::string_view name, std::string_view unit) {
    viewers::PprofProfile::Type& type = *profile_.add_types();
    type.set_name(index_of(name));
    type.set_unit(index_of(unit));
  }

  void label(viewers::PprofProfile::Sample& sample, std::string_view key, std::string_view text) {
    if (!text.empty()) {
      viewers::PprofProfile::Label& added = *sample.add_labels();
      added.set_key(index_of(key));
      added.set_text(index_of(text));
    }
  }

  // With no addresses, so that profiles of two builds can be compared.
  uint64_t location_of(const Frame& frame) {
    // pprof takes <…> for a template's arguments, and would leave nothing of "<module>".
    std::string name(frame.function.empty() ? file_name(frame.module) : frame.function);
    if (frame.python) {
      std::ranges::replace(name, '<', '[');
      std::ranges::replace(name, '>', ']');
    }
    const std::pair key(index_of(name), index_of(frame.file.empty() ? frame.module : frame.file));
    const auto [function, is_new_function] = functions_.try_emplace(key, functions_.size() + 1);
    if (is_new_function) {
      viewers::PprofProfile::Function& added = *profile_.add_functions();
      added.set_id(function->second);
      added.set_name(key.first);
      added.set_file(key.second);
    }
    const auto [location, is_new] =
        locations_.try_emplace({function->second, frame.line}, locations_.size() + 1);
    if (is_new) {
      viewers::PprofProfile::Location& added = *profile_.add_locations();
      added.set_id(location->second);
      viewers::PprofProfile::Line& line = *added.add_lines();
      line.set_function(function->second);
      line.set_number(frame.line);
    }
    return location->second;
  }

  bool has_dead_;
  viewers::PprofProfile profile_;
  std::map<std::string, int64_t> strings_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_;
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> locations_;
};

}  // namespace

void write_pprof(const Report& report, const Sink& write) {
  const Devices devices = devices_of(report);
  Profile profile(std::ranges::any_of(
      devices, [](const DeviceReport* device) { return has_seen_uses(*device); }));
  for (const DeviceReport* device : devices) {
    for (const Site& site : device->sites) {
      profile.add(site, *device);
    }
  }
  write(gzipped(profile.bytes()));
}

}  // namespace vramtap::tools
