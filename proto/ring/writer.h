// The job's end of the ring. See layout.h for the guarantees.
#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <span>

#include "proto/ring/definition.h"
#include "proto/ring/layout.h"

namespace vramtap::ring {

using Bytes = std::span<const std::byte>;

template <class Plain>
Bytes bytes_of(const Plain& value) {
  return std::as_bytes(std::span(&value, 1));
}

class Writer {
 public:
  explicit Writer(Header& header) : Writer(header, header.slot_count) {}
  Writer(Header& header, uint64_t slot_count) : header_(header), slot_count_(slot_count) {}

  // Both return false if the record was lost.
  bool push(const Event& event) { return push(event, event.time, event.thread); }
  bool push(const Event& event, uint64_t time, uint32_t thread) {
    if (header_.lost_unmarked.load(std::memory_order_relaxed) != 0 && !mark_gap(time)) {
      return count_lost();
    }
    const std::optional<uint64_t> position = claim(1);
    if (!position) {
      return count_lost();
    }
    // A field at a time. A wider copy would have to wait until the stores that made the event, and
    // all of the job's before them, had reached the cache.
    Slot& own = slot(*position);
    const auto& [no_time, address, size, extra, stream, no_thread, stack, kind, memory, device,
                 pool, flags, shape] = event;
    const auto write = [&own](auto... fields) {
      std::byte* at = own.body;
      ((std::memcpy(at, &fields, sizeof fields), at += sizeof fields), ...);
    };
    write(time, address, size, extra, stream, thread, stack, kind, memory, device, pool, flags,
          shape);
    own.sequence.store(*position + 1, std::memory_order_release);
    // The collector's core last held the coming slots, so the next push would stall without this.
    __builtin_prefetch(&slot(*position + 4), 1);
    return true;
  }

  // Returns false if the definition was lost. The caller must then not use the id, and may try
  // again, so this does not count as a lost event.
  bool define(Definition type, uint32_t id, std::initializer_list<Bytes> parts) {
    size_t bytes = 0;
    for (const Bytes part : parts) {
      bytes += part.size();
    }
    const uint64_t count = slots_for_definition(bytes);
    if (bytes > kMaxDefinitionBytes || count > slot_count_) {
      return false;
    }
    const std::optional<uint64_t> position = claim(count);
    if (!position) {
      return false;
    }
    size_t written = 0;
    for (Bytes part : parts) {
      while (!part.empty()) {
        const size_t within = written % sizeof(Event);
        const size_t take = std::min(part.size(), sizeof(Event) - within);
        std::memcpy(slot(*position + 1 + written / sizeof(Event)).body + within, part.data(), take);
        part = part.subspan(take);
        written += take;
      }
    }
    const DefinitionSlot first{static_cast<uint32_t>(type), id, static_cast<uint32_t>(bytes)};
    publish(*position, bytes_of(first), kDefinitionBit);
    return true;
  }

 private:
  Slot& slot(uint64_t position) { return slots_of(header_)[position & (slot_count_ - 1)]; }

  void publish(uint64_t position, Bytes body, uint64_t tag) {
    Slot& first = slot(position);
    std::memcpy(first.body, body.data(), body.size());
    // Pairs with the acquire in Reader::read.
    first.sequence.store((position + 1) | tag, std::memory_order_release);
  }

  std::optional<uint64_t> claim(uint64_t count) {
    for (;;) {
      uint64_t head = header_.head.load(std::memory_order_relaxed);
      if (head + count - header_.known_tail.load(std::memory_order_acquire) > slot_count_) {
        // Pairs with the release in Reader::read: the reader is done with the slots before `tail`.
        const uint64_t tail = header_.tail.load(std::memory_order_acquire);
        header_.known_tail.store(tail, std::memory_order_release);
        if (header_.head.load() + count - tail > slot_count_ && !wait_for_reader(tail)) {
          return std::nullopt;
        }
      } else if (header_.head.compare_exchange_weak(head, head + count)) {
        return head;
      }
    }
  }

  // Returns true once the reader has moved past `tail`, and false if it has stalled or finished.
  [[gnu::cold, gnu::noinline]] bool wait_for_reader(uint64_t tail) {
    const uint64_t deadline = now_ns() + header_.writer_timeout_ms * kMillisecond;
    while (header_.tail.load() == tail) {
      if (header_.gave_up_at.load() == tail + 1 ||
          header_.collector.load() == CollectorState::kFinished) {
        return false;
      }
      if (now_ns() > deadline) {
        header_.gave_up_at.store(tail + 1);
        return false;
      }
      ring_doorbell(header_);
      wait_while(header_.collector, header_.collector.load(), kMillisecond / 10);
    }
    return true;
  }

  [[gnu::cold, gnu::noinline]] bool mark_gap(uint64_t time) {
    const std::optional<uint64_t> position = claim(1);
    if (position) {
      // Two threads may get here for one gap. The second publishes a gap of size 0, which is
      // harmless.
      const Event gap{.time = time, .size = header_.lost_unmarked.exchange(0), .kind = Kind::kGap};
      publish(*position, bytes_of(gap), 0);
    }
    return position.has_value();
  }

  bool count_lost() {
    header_.lost.fetch_add(1);
    header_.lost_unmarked.fetch_add(1);
    return false;
  }

  Header& header_;
  uint64_t slot_count_;
};

}  // namespace vramtap::ring
