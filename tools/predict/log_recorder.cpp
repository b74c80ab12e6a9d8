#include "tools/predict/log_recorder.h"

#include <queue>
#include <utility>

#include "tools/attribute/frameworks/calls.h"
#include "tools/attribute/frameworks/pools.h"
#include "tools/predict/need.h"

namespace vramtap::tools {
namespace {

class LogRecorder {
 public:
  LogRecorder(const ProcessDevice& device, const Change& change)
      : device_(device),
        pool_(modelled_pool(device.figures) != nullptr ? std::optional(kModelledPool)
                                                       : std::nullopt),
        changed_(change, {.on_birth = std::bind_front(&LogRecorder::allocate, this),
                          .on_death = std::bind_front(&LogRecorder::free, this)}),
        reader_(device.trace, device.figures,
                {.on_birth = std::bind_front(&LogRecorder::on_birth, this),
                 .on_death = std::bind_front(&LogRecorder::on_death, this),
                 .wants_uses = change != nullptr}) {}

  ReplayLog record(size_t most_events, const Excerpt& excerpt) {
    reader_.read_only(excerpt);
    if (device_.trace.lacks_start()) {  // how its first blocks came to lie there is unknown
      log_.is_whole = false;
      buffer_.push_back({.action = Action::kRestart});
    }
    while (reader_.peek() != nullptr && log_.events.size() < most_events) {
      reader_.peek()->kind == Kind::kRestart ? restart() : on_event(reader_.play_next());
    }
    log_.has_end = reader_.peek() == nullptr && !device_.trace.lacks_events_at(UINT64_MAX);
    log_.is_whole &= log_.has_end;
    flush();
    writer_.end_range();
    log_.placement.descends = descents_ > 0;
    for (CacheKey& cache : log_.caches) {
      cache.may_empty_cache = !captured_pools_.contains(cache.private_pool);
    }
    if (!has_seen_settings_) {
      guess_settings();
    }
    return std::move(log_);
  }

 private:
  using Slots = std::unordered_map<uint64_t, uint32_t>;

  [[nodiscard]] bool is_in_pool(const Lifetime& life) const {
    return life.source == Lifetime::Source::kPool && static_cast<PoolId>(life.pool) == pool_;
  }

  void on_birth(const Lifetime& life) {
    if (is_in_pool(life)) {
      changed_.on_birth(life);
    } else if (life.source != Lifetime::Source::kPoolTotal &&
               life.source != Lifetime::Source::kHandle) {
      buffer_.push_back({.action = Action::kDirectAllocate,
                         .slot = direct_[life.id] = new_slot(),
                         .stack = life.birth.stack,
                         .shape = life.shape_id,
                         .size = plausible(life.size),
                         .extra = plausible(life.size)});
    }
  }

  void on_death(const Lifetime& life) {
    if (is_in_pool(life)) {
      changed_.on_death(life);
    } else {
      end_slot(direct_, life.id, Action::kDirectFree);
    }
  }

  // The blocks that are new by then are placed as if the pool had just emptied its cache.
  void restart() {
    log_.is_whole = false;
    is_under_pressure_ = false;
    // What was cut off may have been half of a request, which the audit must not see.
    while (!buffer_.empty() && buffer_.back().action >= Action::kSegmentGained &&
           buffer_.back().action <= Action::kPressure) {
      buffer_.pop_back();
    }
    buffer_.push_back({.action = Action::kRestart});
    const ledger::Ledger& ledger = reader_.ledger();
    const std::optional<Event> settings = ledger.last_pool_settings();
    is_restarting_ = true;
    Event event = reader_.play_next();
    is_restarting_ = false;
    while (!deferred_.empty()) {
      end_slot(deferred_, deferred_.begin()->first, Action::kFree);
    }
    if (const std::optional<Event>& now = ledger.last_pool_settings(); now && now != settings) {
      follow_settings(*now);
    }
    event.device = static_cast<DeviceOrdinal>(device_.figures.ordinal());
    follow_outside(event, 0);
    follow_overhead();
  }

  void on_event(const Event& event) {
    constexpr size_t kMostBuffered = size_t{1} << 18;  // for a trace that has no samples
    const Failure* last = device_.final_oom();
    const bool is_oom = ledger::is_out_of_memory(event);
    const bool is_fatal =
        is_oom && last != nullptr && reader_.ledger().failure_count() == last->facts->number();
    const bool is_pools = event.pool == pool_;
    if (event.kind == Kind::kPoolSettings) {
      follow_settings(event);
    } else if (event.device != device_.figures.ordinal()) {
      return;
    } else if (is_pools && event.kind >= Kind::kSegmentGain && event.kind <= Kind::kPoolFailure) {
      follow_pool(event, is_fatal);
    } else if (is_pools && is_oom) {
      note_driver_refusal(event);
    } else if (event.kind == Kind::kSample) {
      follow_overhead();
    } else {
      follow_outside(event, is_fatal ? event.size : 0);
    }
    if (buffer_.size() >= kMostBuffered) {
      flush();
    }
  }

  // The first text is the environment variable's, if the allocator found one.
  void follow_settings(const Event& event) {
    const Catalog& catalog = device_.catalog();
    const std::string_view text = catalog.allocator_settings(static_cast<uint32_t>(event.extra));
    if (!std::exchange(has_seen_settings_, true) && log_.requests == 0 &&
        (text.empty() || text == catalog.variable(kAllocatorVariable) ||
         text == catalog.variable(kNewAllocatorVariable))) {
      log_.settings_text = text;
      log_.settings = parse_settings(text);
      return;
    }
    const auto [entry, is_new] = changes_.try_emplace(text, log_.changes.size());
    if (is_new) {
      log_.changes.emplace_back(text);
    }
    buffer_.push_back({.action = Action::kChangeSettings, .extra = entry->second});
  }

  // For format 1, and for an allocator that parsed nothing. If only the newer variable is set, the
  // trace does not show whether the allocator read it.
  void guess_settings() {
    log_.settings_text = device_.catalog().variable(kAllocatorVariable);
    log_.settings = parse_settings(log_.settings_text);
    AllocatorSettings other = parse_settings(device_.catalog().variable(kNewAllocatorVariable));
    other.expandable = log_.settings.expandable = has_mapped_pages_;
    log_.settings_are_known = !log_.settings_text.empty() || other == log_.settings;
  }

  void flush() {
    for (const ReplayEvent& event : buffer_) {
      writer_.add(event);
    }
    buffer_.clear();
  }

  // The lowest that is free, so that a repeated step gets the same slots.
  uint32_t new_slot() {
    if (free_slots_.empty()) {
      return static_cast<uint32_t>(log_.slots++);
    }
    const uint32_t slot = free_slots_.top();
    free_slots_.pop();
    return slot;
  }

  void end_slot(Slots& slots, uint64_t key, Action action) {
    if (const auto ended = slots.extract(key)) {
      (is_under_pressure_ ? after_request_ : buffer_)
          .push_back({.action = action, .slot = ended.mapped()});
      if (!is_under_pressure_) {
        free_slots_.push(ended.mapped());
      }
    }
  }

  [[nodiscard]] uint64_t private_pool_at(uint64_t address) const {
    const auto after = private_pools_.upper_bound(address);
    return after != private_pools_.begin() ? std::prev(after)->second : 0;
  }

  // Returns the slot that it gave the request.
  uint32_t add_request(ReplayEvent request, CacheKey cache) {
    const auto [entry, is_new] =
        caches_.try_emplace(cache, std::min<size_t>(caches_.size(), UINT16_MAX));
    if (is_new) {
      log_.caches.push_back(cache);
    }
    request.cache = entry->second;
    request.slot = new_slot();
    buffer_.push_back(request);
    ++log_.requests;
    is_under_pressure_ = false;
    for (const ReplayEvent& ended : std::exchange(after_request_, {})) {
      buffer_.push_back(ended);
      free_slots_.push(ended.slot);
    }
    return request.slot;
  }

  void allocate(const Lifetime& life) {
    if (std::exchange(is_restarting_, false)) {  // all that is gone has been freed by now
      buffer_.push_back({.action = Action::kEmptyCache});
    }
    end_slot(deferred_, life.address, Action::kFree);  // in case the end of its wait was lost
    blocks_[life.id] =
        add_request({.action = Action::kAllocate,
                     .stack = life.birth.stack,
                     .shape = life.shape_id,
                     .size = plausible(life.requested_or_size()),
                     .extra = life.address},
                    {life.stream.value_or(kUnknownStream), private_pool_at(life.address)});
  }

  void free(const Lifetime& life) {
    if (!life.waits_for_stream) {
      end_slot(blocks_, life.id, Action::kFree);
    } else if (const auto block = blocks_.extract(life.id)) {
      end_slot(deferred_, life.address, Action::kFree);
      buffer_.push_back(
          {.action = Action::kDefer, .slot = deferred_[life.address] = block.mapped()});
    }
  }

  // `room` is 0 if it is not known.
  void note_pressure(uint64_t room) {
    if (!std::exchange(is_under_pressure_, true)) {
      buffer_.push_back({.action = Action::kPressure, .size = room});
    }
  }

  // The event's address is the card's free bytes plus one, or 0 if those are unknown.
  void note_driver_refusal(const Event& event) {
    const uint64_t held = reader_.ledger().pool_figures(event.device, event.pool).backing;
    note_pressure(event.address != 0 ? held + std::min(event.address - 1, event.size - 1) : 0);
  }

  void lose_segment(const Event& event) {
    // Under a memory fraction, the pool makes room without any refusal from the driver.
    if (!is_under_pressure_ && !is_emptying_ &&
        (event.has(flag::kMakesRoom) ||
         is_inside_pool_request(device_.places.at(static_cast<uint32_t>(event.stack))))) {
      note_pressure(0);
    }
    if (const uint64_t pool = private_pool_at(event.address); pool != 0) {
      buffer_.push_back(
          {.action = Action::kAbandonPool, .size = is_under_pressure_ ? 0U : 1U, .extra = pool});
    } else if (!is_under_pressure_ && !std::exchange(is_emptying_, true)) {
      buffer_.push_back({.action = Action::kEmptyCache});
    }
    buffer_.push_back({.action = Action::kSegmentLost, .size = event.size});
  }

  void gain_segment(const Event& event) {
    const uint64_t end = event.address + std::min(event.size, UINT64_MAX - event.address);
    private_pools_.erase(private_pools_.lower_bound(event.address),
                         private_pools_.lower_bound(end));
    private_pools_[event.address] = event.extra;
    has_mapped_pages_ = event.has(flag::kExpandable);
    if (event.extra != 0 && !event.has(flag::kMayEmptyCache)) {
      captured_pools_.insert(event.extra);
    }
    if (const uint64_t before = std::exchange(last_segment_, event.address); before != 0) {
      descents_ += event.address < before ? 1 : -1;
    }
    buffer_.push_back(
        {.action = Action::kSegmentGained, .size = event.size, .extra = event.address});
  }

  void follow_pool(const Event& event, bool is_fatal) {
    is_emptying_ &= event.kind == Kind::kSegmentLose;
    if (event.kind == Kind::kSegmentGain) {
      gain_segment(event);
    } else if (event.kind == Kind::kSegmentLose) {
      lose_segment(event);
    } else if (event.kind == Kind::kBlockReusable) {
      end_slot(deferred_, event.address, Action::kFree);
    } else if (event.kind == Kind::kPoolFailure) {
      note_pressure(0);
      free_slots_.push(
          add_request({.action = is_fatal ? Action::kFatalRequest : Action::kRefusedRequest,
                       .stack = static_cast<uint32_t>(event.stack),
                       .shape = event.shape.number(),
                       .size = plausible(event.size)},
                      {event.stream}));
    }
  }

  // A rise came at some time since the previous sample, so it goes before the buffered events.
  void follow_overhead() {
    const uint64_t overhead =
        plausible(reader_.ledger().figures(device_.figures.ordinal()).overhead.value_or(0));
    if (overhead > overhead_) {
      writer_.add({.action = Action::kOverhead, .size = overhead});
    }
    flush();
    if (std::exchange(overhead_, overhead) != overhead) {
      writer_.add({.action = Action::kOverheadSeen, .size = overhead});
    }
  }

  // `refused` is the size of a fatal request outside the pool, which counts for an instant.
  void follow_outside(const Event& event, uint64_t refused) {
    const ledger::DeviceFigures all = reader_.ledger().figures(event.device);
    const ledger::PoolFigures own =
        pool_ ? reader_.ledger().pool_figures(event.device, *pool_) : ledger::PoolFigures{};
    const uint64_t in_use = plausible(all.in_use - own.allocated);
    const uint64_t reserved = std::max(plausible(all.reserved - own.backing), in_use);
    const auto add = [&](uint64_t more) {
      buffer_.push_back({.action = Action::kOutside,
                         .stack = static_cast<uint32_t>(event.stack),
                         .size = reserved + more,
                         .extra = in_use + more});
    };
    if (refused != 0) {
      add(plausible(refused));
    }
    if (std::exchange(outside_, {reserved, in_use}) != std::pair(reserved, in_use) ||
        refused != 0) {
      add(0);
    }
  }

  const ProcessDevice& device_;
  std::optional<PoolId> pool_;  // the modelled one, if the device has it
  ChangedLifetimes changed_;
  LifetimeReader reader_;
  ReplayLog log_;
  ReplayLogWriter writer_{log_};
  std::vector<ReplayEvent> buffer_;  // the events since the last sample of the footprint

  Slots blocks_;    // by the id of the lifetime
  Slots direct_;    // likewise
  Slots deferred_;  // by address: freed, but still waiting for another stream
  std::priority_queue<uint32_t, std::vector<uint32_t>, std::greater<>> free_slots_;
  std::map<CacheKey, uint16_t> caches_;
  std::map<uint64_t, uint64_t> private_pools_;  // by the address of each segment
  std::set<uint64_t> captured_pools_;
  std::map<std::string_view, size_t> changes_;  // indexes in the log
  bool has_seen_settings_ = false;
  bool has_mapped_pages_ = false;

  // A pool that is short of room waits for its streams, which completes deferred frees. Those are
  // an effect of the request, so they are logged after it.
  bool is_under_pressure_ = false;
  std::vector<ReplayEvent> after_request_;
  bool is_emptying_ = false;
  bool is_restarting_ = false;

  std::pair<uint64_t, uint64_t> outside_;  // reserved and in use, as last logged
  uint64_t overhead_ = 0;
  uint64_t last_segment_ = 0;
  int64_t descents_ = 0;  // how many more segments lay below the one before than above it
};

}  // namespace

ReplayLog record_log(const ProcessDevice& device, size_t most_events, const Change& change,
                     const Excerpt& excerpt) {
  return LogRecorder(device, change).record(most_events, excerpt);
}

}  // namespace vramtap::tools
