#include <unordered_map>

#include "tools/load/lifetime_reader.h"
#include "tools/output/export/formats.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

// A spreadsheet takes a cell that starts with one of these for a formula, even in quotes. Control
// characters have been spelt out by then.
std::string cell(std::string_view raw) {
  const std::string text = printable(raw);
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) {
    return "";
  }
  std::string quoted =
      std::string_view("=+-@").find(text[first]) != std::string::npos ? "\"'" : "\"";
  for (const char letter : text) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

std::string number_cell(const std::optional<uint64_t>& number) {
  return number ? std::to_string(*number) : "";
}

std::string time_cell(uint64_t time) {
  return format("{}.{:06}", time / 1'000'000, time % 1'000'000);
}

std::string line_cells(const Place& place) {
  const Frame frame = line_of(place.origin).value_or(Frame{});
  return format("{},{}", cell(frame.file), frame.line != 0 ? std::to_string(frame.line) : "");
}

std::string place_cells(const Place& place) {
  const Frame frame = line_of(place.origin).value_or(Frame{});
  return format("{},{},{},{}", cell(place.origin.op), line_cells(place), cell(frame.function),
                cell(place.origin.called));
}

void write_rows(const DeviceReport& device, const Sink& write) {
  const pb::Process& process = device.process();
  const std::string who = format(
      "{},{},{},{}", cell(process.host()), process.pid() != 0 ? std::to_string(process.pid()) : "",
      process.has_rank() ? std::to_string(process.rank()) : "", cell(device.card().uuid()));
  const bool has_times = device.trace.has_times();
  const LifetimeAttributor attribute(device);
  uint64_t order = 0;                             // counts births and deaths together
  std::unordered_map<uint64_t, uint64_t> births;  // the order of each, by id
  std::unordered_map<const Place*, std::string> places;
  const auto write_row = [&](const Lifetime& life) {
    const Block block = attribute(life);
    const std::optional<Moment> last_use = life.uses.unused_since;
    const auto [place, is_new] = places.try_emplace(block.place);
    if (is_new) {
      place->second = place_cells(*block.place);
    }
    write(format("{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}\r\n", who,
                 cell(device.catalog().pool(life.pool).name()),
                 life.address != 0 ? format("{:#x}", life.address) : "", life.size,
                 number_cell(life.requested), number_cell(life.stream),
                 has_times ? time_cell(life.birth.time) : "",
                 life.death && has_times ? time_cell(life.death->time) : "", births[life.id],
                 life.death ? std::to_string(++order) : "", name_of(block.category),
                 block.shape != nullptr ? cell(block.shape->dtype()) : "",
                 block.shape != nullptr ? cell(shape_text(*block.shape)) : "", place->second,
                 cell(block.module),
                 block.retainer != nullptr ? cell(path_of(*block.retainer)) : "",
                 block.retainer != nullptr ? (block.retainer_is_inferred ? "1" : "0") : "",
                 last_use ? time_cell(last_use->time) : "",
                 block.used_at != nullptr ? line_cells(*block.used_at) : ","));
    births.erase(life.id);
  };
  LifetimeReader(device.trace, device.figures,
                 {.on_birth = [&](const Lifetime& life) { births[life.id] = ++order; },
                  .on_death = write_row,
                  .on_survivor = write_row})
      .play_all();
}

}  // namespace

void write_csv(const Report& report, const Sink& write) {
  write(
      "host,pid,rank,uuid,pool,address,bytes,requested,stream,born,died,born_order,died_order,"
      "category,dtype,shape,op,file,line,function,called,module,kept_by,kept_by_inferred,"
      "last_use,last_use_file,last_use_line\r\n");
  for (const DeviceReport* device : devices_of(report)) {
    write_rows(*device, write);
  }
}

}  // namespace vramtap::tools
