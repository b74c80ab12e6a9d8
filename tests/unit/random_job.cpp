#include "random_job.h"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <list>
#include <random>

namespace vramtap::test {
namespace {

constexpr uint32_t kThreads = 4;
constexpr uint64_t kMostPages = 3;
constexpr uint64_t kOutOfMemory = 2;

class Job {
 public:
  explicit Job(uint64_t seed) : random_(seed) {}

  RandomJob run(size_t least_events) {
    // Freeing is a little rarer than allocating, so that peaks keep coming.
    constexpr std::array kActions = {
        &Job::allocate,     &Job::allocate,       &Job::free,           &Job::free,
        &Job::take_block,   &Job::take_block,     &Job::take_block,     &Job::free_block,
        &Job::free_block,   &Job::free_block,     &Job::release_cache,  &Job::release_cache,
        &Job::fail_to_grow, &Job::allocate_async, &Job::create_virtual, &Job::use_virtual,
        &Job::use_virtual,  &Job::use_virtual,    &Job::use_virtual,    &Job::replace_context,
        &Job::sample_or_nap};
    const auto has_steps = [](const auto& steps) { return !steps.empty(); };
    while (job_.events.size() < least_events || std::ranges::any_of(steps_, has_steps)) {
      thread_ = below(kThreads);
      if (steps_[thread_].empty() && job_.events.size() < least_events) {
        (this->*kActions[below(kActions.size())])(static_cast<int>(below(kDevices)));
      }
      if (!steps_[thread_].empty()) {
        take_step();
      }
    }
    return std::move(job_);
  }

 private:
  // An action is planned whole, and its first step is taken at once. Other threads' steps then come
  // between its own; what it works on is `busy` until its last.
  struct Step {
    Event event;
    std::function<void()> effect;
  };
  struct Allocation {
    uint64_t piece;
    uint64_t address;
    uint64_t context;
    bool busy = false;
  };
  struct Virtual {
    uint64_t piece;
    uint64_t handles = 1;
    std::vector<uint64_t> mappings;
    bool busy = false;
  };
  // Each page has room for one block.
  struct Page {
    uint64_t address;
    uint64_t backing;
    uint64_t block = 0;
  };
  struct Segment {
    int device;
    int pool;
    bool expandable;
    uint64_t address;
    std::vector<Page> pages;
    bool busy = true;
  };

  NaiveBooks& books() { return job_.books; }
  uint64_t below(uint64_t limit) { return random_() % limit; }
  bool one_in(uint64_t count) { return below(count) == 0; }

  template <class Item>
  Item* pick_idle(std::list<Item>& items) {
    Item* item = items.empty() ? nullptr : &*std::next(items.begin(), below(items.size()));
    return item != nullptr && !item->busy ? item : nullptr;
  }

  template <class Item>
  static void forget(std::list<Item>& items, const Item* item) {
    items.remove_if([&](const Item& other) { return &other == item; });
  }

  // The lowest that is free, so that addresses are soon reused.
  uint64_t get_address() {
    uint64_t address = 16 * kPage;
    while (!addresses_.insert(address).second) {
      address += 16 * kPage;
    }
    return address;
  }

  void plan(const Event& event, std::function<void()> effect = {}) {
    steps_[thread_].push_back({event, std::move(effect)});
  }

  void after_last_step(std::function<void()> more) {
    std::function<void()>& effect = steps_[thread_].back().effect;
    effect = [first = std::move(effect), more = std::move(more)] {
      if (first) {
        first();
      }
      more();
    };
  }

  void take_step() {
    Step step = std::move(steps_[thread_].front());
    steps_[thread_].pop_front();
    time_ += 1 + below(20);
    step.event.time = time_;
    step.event.thread = step.event.kind == Kind::kSample ? 0 : 100 + thread_;
    if (step.effect) {
      step.effect();
    }
    books().recount(time_);
    job_.events.push_back(step.event);
  }

  static Event on(int device, int pool, Event event) {
    event.device = static_cast<DeviceOrdinal>(device);
    event.pool = static_cast<PoolId>(pool);
    return event;
  }

  // Plans an event that brings a new piece of memory, and returns the piece's number.
  uint64_t plan_piece(Event event, Use use) {
    const bool is_virtual = event.kind == Kind::kHandleCreate;
    const uint32_t stack = ++last_stack_ + (is_virtual ? kFirstVirtualStack : 0);
    event.stack = StackId{stack};
    event.extra = is_virtual ? stack : event.extra;  // it serves as the handle too
    plan(event, [this, event, use, stack] {
      const BlockFact fact{
          .stack = stack,
          .address = event.address,
          .size = event.size,
          .pool = static_cast<uint64_t>(event.pool),
          .born = time_,
          .requested = event.kind == Kind::kBlockAllocate ? event.extra : event.size,
          .stream = event.stream};
      books().add({event.device, use, fact});
    });
    return stack;
  }

  void plan_failing_release(const Event& event, uint64_t piece, bool is_last_reference,
                            bool& busy) {
    busy = true;
    plan(event, [=, this] { books().pieces.at(piece).in_doubt = is_last_reference; });
    plan({.kind = Kind::kRetract}, [this, piece, &busy] {
      books().pieces.at(piece).in_doubt = false;
      busy = false;
    });
  }

  void allocate(int device) {
    constexpr std::array<std::pair<Memory, Use>, 3> kOthers = {
        {{Memory::kManaged, Use::kManaged},
         {Memory::kPinned, Use::kPinned},
         {Memory::kImported, Use::kImported}}};
    const auto [memory, use] =
        one_in(3) ? kOthers[below(kOthers.size())] : std::pair(Memory::kDevice, Use::kDirect);
    if (contexts_[device] == 0) {
      contexts_[device] = ++last_context_;
      plan(on(device, 0, {.extra = contexts_[device], .kind = Kind::kContextCreate}));
      return;
    }
    const Event event{.address = get_address(),
                      .size = 512 * (1 + below(16)),
                      .extra = contexts_[device],
                      .kind = Kind::kAllocate,
                      .memory = memory};
    allocations_.push_back({plan_piece(on(device, 0, event), use), event.address, event.extra});
  }

  void allocate_async(int device) {
    const int pool = one_in(2) ? kAsyncPool : kChildPool;
    for (const int holder : std::set{kAsyncPool, pool}) {
      const uint64_t bytes = kPage * below(8);
      plan(on(device, holder, {.address = 0x500, .size = bytes, .kind = Kind::kPoolReserved}),
           [=, this] { books().pool_holds[{device, holder}] = bytes; });
    }
    const Event event{.address = get_address(),
                      .size = 512 * (1 + below(8)),
                      .stream = 8 * below(3),
                      .kind = Kind::kAllocate,
                      .memory = Memory::kStreamOrdered};
    const Allocation allocation{plan_piece(on(device, pool, event), Use::kBlock), event.address};
    after_last_step([this, allocation] { allocations_.push_back(allocation); });
  }

  void end(const Allocation& allocation) {
    books().remove(allocation.piece);
    addresses_.erase(allocation.address);
    forget(allocations_, &allocation);
  }

  void free(int /*device*/) {
    Allocation* allocation = pick_idle(allocations_);
    if (allocation == nullptr) {
      return;
    }
    const Event event{.address = allocation->address, .kind = Kind::kFree};
    if (one_in(5)) {
      plan_failing_release(event, allocation->piece, true, allocation->busy);
    } else {
      plan(event, [this, allocation] { end(*allocation); });
    }
  }

  void replace_context(int device) {
    const uint64_t context = contexts_[device];
    if (context == 0 || !one_in(4) || std::ranges::any_of(allocations_, &Allocation::busy)) {
      return;
    }
    plan({.extra = context, .kind = Kind::kContextDestroy}, [=, this] {
      contexts_[device] = 0;
      for (auto next = allocations_.begin(); next != allocations_.end();) {
        if (const Allocation& allocation = *next++; allocation.context == context) {
          end(allocation);
        }
      }
    });
  }

  void create_virtual(int device) {
    const Event event{.size = kPage, .kind = Kind::kHandleCreate};
    virtuals_.push_back({plan_piece(on(device, 0, event), Use::kDirect)});
  }

  void use_virtual(int /*device*/) {
    Virtual* memory = pick_idle(virtuals_);
    if (memory == nullptr) {
      return;
    }
    const uint64_t handle = memory->piece;
    const bool by_handle = memory->mappings.empty() || (memory->handles > 0 && one_in(2));
    const uint64_t address = by_handle ? 0 : memory->mappings.back();
    if (const bool adds_reference = one_in(3); adds_reference && by_handle) {
      memory->mappings.push_back(get_address());
      plan(
          {.address = memory->mappings.back(), .size = kPage, .extra = handle, .kind = Kind::kMap});
    } else if (adds_reference) {
      ++memory->handles;
      plan({.address = address + below(kPage), .extra = handle, .kind = Kind::kHandleRetain});
    } else if (by_handle) {
      drop_reference(memory, {.extra = handle, .kind = Kind::kHandleRelease});
    } else {
      drop_reference(memory, {.address = address, .size = kPage, .kind = Kind::kUnmap});
    }
  }

  void drop_reference(Virtual* memory, const Event& event) {
    const bool is_last = memory->handles + memory->mappings.size() == 1;
    if (one_in(5)) {
      plan_failing_release(event, memory->piece, is_last, memory->busy);
      return;
    }
    plan(event, [=, this] {
      if (event.kind == Kind::kUnmap) {
        memory->mappings.pop_back();
        addresses_.erase(event.address);
      } else {
        --memory->handles;
      }
      if (is_last) {
        books().remove(memory->piece);
        forget(virtuals_, memory);
      }
    });
  }

  uint64_t plan_backing(int device, int pool, Event event) {
    event.flags = flag::kAskedByPool;
    return plan_piece(on(device, pool, event), Use::kBacking);
  }

  Segment& grow(int device, int pool) {
    Segment& segment = segments_.emplace_back(Segment{device, pool, one_in(2), get_address()});
    // Only a block can claim a terse pool's pages, and here a block lies within one.
    const uint64_t count = segment.expandable && pool == kTersePool ? 1 : 1 + below(kMostPages);
    const Event whole{.address = segment.address, .size = count * kPage, .kind = Kind::kAllocate};
    uint64_t backing = segment.expandable ? 0 : plan_backing(device, pool, whole);
    for (uint64_t index = 0; index < count; ++index) {
      if (segment.expandable) {
        backing = plan_backing(device, pool, {.size = kPage, .kind = Kind::kHandleCreate});
      }
      segment.pages.push_back({segment.address + index * kPage, backing});
    }
    for (const Page& page : segment.expandable ? segment.pages : std::vector<Page>{}) {
      plan({.address = page.address, .size = kPage, .extra = page.backing, .kind = Kind::kMap});
    }
    if (pool == kTellingPool) {
      plan(on(device, pool,
              {.address = whole.address,
               .size = whole.size,
               .kind = Kind::kSegmentGain,
               .flags = segment.expandable ? flag::kExpandable : uint8_t{0}}));
    }
    after_last_step([this, &segment] {
      has_grown_ |= segment.pool == kTellingPool;
      for (const Page& page : segment.pages) {
        books().pages[page.address] = {segment.device, segment.pool};
      }
    });
    return segment;
  }

  void take_block(int device) {
    Segment* segment = pick_idle(segments_);
    Page* page = segment != nullptr ? &segment->pages[below(segment->pages.size())] : nullptr;
    if (page == nullptr || page->block != 0) {
      segment = &grow(device, one_in(3) ? kTersePool : kTellingPool);
      page = &segment->pages.front();
    }
    const bool tells = segment->pool == kTellingPool;
    const uint64_t size = 512 * (1 + below(kPage / 512));
    const Event event{.address = page->address,
                      .size = size,
                      .extra = tells ? size - below(512) : 0,
                      .stream = tells ? 8 * below(3) : kUnknownStream,
                      .kind = Kind::kBlockAllocate};
    page->block = plan_piece(on(segment->device, segment->pool, event), Use::kBlock);
    after_last_step([segment] { segment->busy = false; });
  }

  void free_block(int /*device*/) {
    Segment* segment = pick_idle(segments_);
    Page* page = segment != nullptr ? &segment->pages[below(segment->pages.size())] : nullptr;
    if (page == nullptr || page->block == 0) {
      return;
    }
    Piece piece = books().pieces.at(page->block);
    const bool was_waiting = piece.use == Use::kWaiting;
    const bool waits = !was_waiting && segment->pool == kTellingPool && one_in(3);
    const Event event{.address = page->address,
                      .size = piece.fact.size,
                      .kind = was_waiting ? Kind::kBlockReusable : Kind::kBlockFree,
                      .flags = waits ? flag::kDeferred : uint8_t{0}};
    piece.use = Use::kWaiting;
    plan(on(segment->device, segment->pool, event), [=, this] {
      books().remove(page->block);
      if (waits) {
        books().add(piece);
      } else {
        page->block = 0;
      }
    });
  }

  // Gives back a whole segment, or any one page of an expandable one.
  void release_cache(int /*device*/) {
    Segment* segment = pick_idle(segments_);
    if (segment == nullptr) {
      return;
    }
    const std::vector<Page> gone = segment->expandable
                                       ? std::vector{segment->pages[below(segment->pages.size())]}
                                       : segment->pages;
    if (std::ranges::any_of(gone, [](const Page& page) { return page.block != 0; })) {
      return;
    }
    segment->busy = true;
    const uint64_t address = gone.front().address;
    const uint64_t size = gone.size() * kPage;
    const uint64_t backing = gone.front().backing;
    const auto lose_pages = [=, this] {
      for (const Page& page : gone) {
        books().pages.erase(page.address);
        std::erase_if(segment->pages, [&](const Page& own) { return own.address == page.address; });
      }
    };
    const auto lose_backing = [=, this] { books().remove(backing); };

    if (segment->expandable) {
      plan({.address = address, .size = size, .kind = Kind::kUnmap});
    } else {
      plan({.address = address, .kind = Kind::kFree}, lose_backing);
    }
    if (segment->pool == kTersePool) {
      after_last_step(lose_pages);
    }
    if (segment->expandable) {
      plan({.extra = backing, .kind = Kind::kHandleRelease}, lose_backing);
    }
    if (segment->pool == kTellingPool) {
      const Event loss{.address = address, .size = size, .kind = Kind::kSegmentLose};
      plan(on(segment->device, segment->pool, loss), lose_pages);
    }
    after_last_step([=, this] {
      segment->busy = false;
      if (segment->pages.empty()) {
        addresses_.erase(segment->address);
        forget(segments_, segment);
      }
    });
  }

  // A direct request is refused; or a pool's is, and the pool gives back the pages that it had got.
  void fail_to_grow(int device) {
    Event refusal{.size = 1 << 30, .extra = kOutOfMemory, .kind = Kind::kDriverFailure};
    if (!has_grown_ || one_in(2)) {
      plan(on(device, 0, refusal));
    } else {
      std::vector<uint64_t> handles(below(kMostPages));
      for (uint64_t& handle : handles) {
        handle = plan_backing(device, kTellingPool, {.size = kPage, .kind = Kind::kHandleCreate});
      }
      refusal.flags = flag::kAskedByPool;
      plan(on(device, kTellingPool, refusal));
      for (const uint64_t handle : handles) {
        plan({.extra = handle, .kind = Kind::kHandleRelease},
             [=, this] { books().remove(handle); });
      }
      if (one_in(2)) {
        return;  // it finds room in its cache after all
      }
      plan(on(device, kTellingPool, {.size = refusal.size, .kind = Kind::kPoolFailure}));
    }
    after_last_step([=, this] {
      books().note_oom(device, time_);
      ++job_.ooms;
    });
  }

  void sample_or_nap(int device) {
    // Each is longer than kClaimTimeout; together they are shorter than kClaimTimeoutIfPoolAsked.
    if (naps_ < 10 && one_in(4)) {
      ++naps_;
      time_ += 150'000;
      return;
    }
    const uint64_t overhead = kPage * (1 + below(4));
    plan(on(device, 0, {.size = books().reserved(device) + overhead, .kind = Kind::kSample}),
         [=, this] { books().overhead[device] = overhead; });
  }

  std::mt19937_64 random_;
  RandomJob job_;
  uint64_t time_ = 0;
  uint32_t thread_ = 0;
  uint32_t last_stack_ = 0;
  uint64_t last_context_ = 0;
  int naps_ = 0;
  bool has_grown_ = false;  // until then, nothing shows that the pool has a cache and will retry
  std::array<std::deque<Step>, kThreads> steps_;
  std::array<uint64_t, kDevices> contexts_{};
  std::set<uint64_t> addresses_;
  std::list<Allocation> allocations_;
  std::list<Virtual> virtuals_;
  std::list<Segment> segments_;
};

}  // namespace

RandomJob run_random_job(uint64_t seed, size_t least_events) { return Job(seed).run(least_events); }

}  // namespace vramtap::test
