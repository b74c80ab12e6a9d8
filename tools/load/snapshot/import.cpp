#include "tools/load/snapshot/import.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <map>
#include <queue>
#include <regex>
#include <system_error>

#include "collector/ledger/ledger.h"
#include "proto/trace/rank.h"
#include "proto/trace/writer.h"
#include "tools/load/snapshot/history.h"

namespace vramtap::tools {
namespace {

// Trainers name their files like rank3_memory_snapshot.pickle, or torch_memory_rank3_pid71.pickle.
std::optional<int> number_after(const std::string& word, const std::string& name) {
  std::smatch found;
  const std::regex pattern("(?:^|[^a-z])" + word + "[-_]?([0-9]+)", std::regex::icase);
  return std::regex_search(name, found, pattern) ? trace::read_count(found.str(1)) : std::nullopt;
}

class SnapshotImporter {
 public:
  SnapshotImporter(const std::filesystem::path& path, File output)
      : contents_(read_snapshot(path)), writer_(std::move(output), describe_process(path)) {}

  void write() {
    write_definitions();
    std::deque<DeviceHistory> histories;
    for (const auto& [ordinal, device] : contents_.devices) {
      histories.emplace_back(ordinal, contents_, [this](const Event& event) { add(event); });
    }
    // The ages of those blocks are unknown, and they must not pass for growth.
    ledger_.keep_history(false);
    std::ranges::for_each(histories, &DeviceHistory::play_start);
    ledger_.keep_history(true);
    play_in_order_of_time(histories);
    std::ranges::for_each(histories, &DeviceHistory::play_end);
    flush();

    pb::Definitions definitions = contents_.stacks.take_definitions();
    pb::SnapshotFile& facts = *process_.mutable_snapshot();
    facts.set_begins_late(std::ranges::any_of(histories, &DeviceHistory::begins_late));
    facts.set_is_inconsistent(!std::ranges::all_of(histories, &DeviceHistory::is_consistent));
    facts.set_has_unknown_settings(
        !std::ranges::all_of(histories, &DeviceHistory::has_known_settings));
    *definitions.mutable_process() = process_;
    writer_.write(definitions);
    pb::Summary summary = ledger_.summarize();
    summary.mutable_end()->set_how(pb::End::UNKNOWN);
    writer_.close(summary);
  }

 private:
  struct OomCount {
    uint64_t all = 0;
    uint64_t played = 0;
  };

  const pb::Process& describe_process(const std::filesystem::path& path) {
    const std::string name = path.filename();
    pb::SnapshotFile& facts = *process_.mutable_snapshot();
    facts.set_name(name);
    facts.set_has_frames(!contents_.stacks.empty());
    uint64_t first_time = UINT64_MAX;
    for (const auto& [ordinal, device] : contents_.devices) {
      facts.set_entries(facts.entries() + device.entries.size());
      for (const HistoryEntry& entry : device.entries) {
        first_time = std::min(first_time, entry.time);
        ooms_[ordinal].all += entry.action == HistoryEntry::Action::kOom ? 1 : 0;
      }
    }
    facts.set_has_times(facts.entries() != 0 && first_time != 0);
    process_.set_start_unix_us(facts.has_times() ? first_time - 1 : 0);
    process_.set_directory(contents_.stacks.directory());
    process_.set_pid(number_after("pid", name).value_or(0));
    if (const std::optional<int> rank = number_after("rank", name)) {
      process_.set_rank(*rank);
    }
    if (!contents_.settings.empty()) {
      pb::Variable& variable = *process_.add_variables();
      variable.set_name("PYTORCH_CUDA_ALLOC_CONF");
      variable.set_value(contents_.settings);
    }
    return process_;
  }

  void write_definitions() {
    pb::Definitions definitions;
    for (const auto& [ordinal, device] : contents_.devices) {
      definitions.add_devices()->set_ordinal(ordinal);
    }
    for (const auto& [name, id] : contents_.pools) {
      pb::Pool& pool = *definitions.add_pools();
      pool.set_id(static_cast<uint32_t>(id));
      pool.set_name(name);
      ledger_.define(pool);
    }
    writer_.write(definitions);
  }

  // If the entries have no times, their numbers stand in.
  void play_in_order_of_time(std::deque<DeviceHistory>& histories) {
    using Turn = std::pair<uint64_t, size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    const bool has_times = process_.snapshot().has_times();
    const auto queue = [&](size_t index) {
      if (const HistoryEntry* next = histories[index].next()) {
        turns.emplace(has_times ? next->time - process_.start_unix_us() : 0, index);
      }
    };
    for (size_t index = 0; index < histories.size(); ++index) {
      queue(index);
    }
    while (!turns.empty()) {
      const auto [time, index] = turns.top();
      turns.pop();
      time_ = has_times ? std::max(time_, time) : time_ + 1;
      histories[index].play_next();
      queue(index);
    }
  }

  // The ledger notes every stack's ages at each OOM, which is slow, and then keeps only those of
  // the first and the latest few. Here it is known which those will be.
  DeviceOrdinal apply_oom(const Event& oom) {
    constexpr uint64_t kLatestOoms = 16;
    OomCount& ooms = ooms_[oom.device];
    ledger_.keep_history(ooms.played == 0 || ooms.all - ooms.played <= kLatestOoms);
    ++ooms.played;
    const DeviceOrdinal device = ledger_.apply(oom);
    ledger_.keep_history(true);
    return device;
  }

  void add(Event event) {
    event.time = time_;
    event.device = event.kind == Kind::kPoolFailure ? apply_oom(event) : ledger_.apply(event);
    unwritten_.push_back(event);
    if (unwritten_.size() == trace::kEventsInChunk) {
      flush();
    }
  }

  void flush() {
    if (!unwritten_.empty()) {
      writer_.write(unwritten_);
      unwritten_.clear();
    }
    if (ledger_.is_far_from_keyframe(keyframe_events_)) {
      writer_.write(ledger_.keyframe());
      keyframe_events_ = ledger_.events();
    }
  }

  SnapshotContents contents_;
  std::map<DeviceOrdinal, OomCount> ooms_;
  pb::Process process_;
  trace::Writer writer_;
  ledger::Ledger ledger_;
  std::vector<Event> unwritten_;
  uint64_t keyframe_events_ = 0;
  uint64_t time_ = 0;
};

// Bug trackers take no pickles, so people pack them.
void refuse_if_packed(const std::filesystem::path& file, std::string_view start) {
  constexpr std::pair<std::string_view, const char*> kPackers[] = {{"\x1f\x8b", "gunzip"},
                                                                   {"PK\x03\x04", "unzip"},
                                                                   {"\xfd\x37zXZ", "unxz"},
                                                                   {"BZh", "bunzip2"},
                                                                   {"\x28\xb5\x2f\xfd", "unzstd"}};
  for (const auto& [magic, command] : kPackers) {
    if (start.starts_with(magic)) {
      throw trace::Error(file.string() + " is compressed. Unpack it with " + command +
                         ", and give the snapshot or the run folder that it holds.");
    }
  }
}

}  // namespace

bool has_snapshot_name(const std::filesystem::path& file) {
  return file.extension() == ".pickle" || file.extension() == ".pkl";
}

std::shared_ptr<const File> import_snapshot(const std::filesystem::path& file) {
  if (file.extension() == trace::kExtension) {
    return nullptr;
  }
  std::string start(sizeof trace::kFileMagic, '\0');
  const File input(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  start.resize(std::max<ssize_t>(pread(input.get(), start.data(), start.size(), 0), 0));
  refuse_if_packed(file, start);
  if (std::ranges::equal(start, trace::kFileMagic) ||
      !(has_snapshot_name(file) || start.starts_with('\x80'))) {
    return nullptr;
  }
  auto output = std::make_shared<File>(memfd_create("snapshot", MFD_CLOEXEC));
  File copy(fcntl(output->get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.is_open()) {
    throw std::system_error(errno, std::generic_category(), "cannot import " + file.string());
  }
  SnapshotImporter(file, std::move(copy)).write();
  return output;
}

}  // namespace vramtap::tools
