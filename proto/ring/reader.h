// The collector's end of the ring. See layout.h for the guarantees.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "proto/ring/definition.h"
#include "proto/ring/layout.h"

namespace vramtap::ring {

class Reader {
 public:
  enum class Unfinished : uint8_t {
    kWait,      // a live thread will publish the slot
    kStepOver,  // its writer is gone
  };

  // `slot_count` comes from the size of the mapping, which the job cannot overwrite.
  Reader(Header& header, uint64_t slot_count) : header_(header), slot_count_(slot_count) {}

  // Reads up to `limit` slots, and passes their records in order to on_event(Event) and
  // on_definition(Definition, id, bytes). Returns how many slots it consumed.
  template <class OnEvent, class OnDefinition>
  uint64_t read(uint64_t limit, Unfinished unfinished, OnEvent on_event,
                OnDefinition on_definition) {
    const uint64_t start = position_;
    const uint64_t end = start + std::min({header_.head.load() - start, slot_count_, limit});
    while (position_ < end) {
      // Pairs with the release in Writer::publish.
      const uint64_t sequence = slot(position_).sequence.load(std::memory_order_acquire);
      if (sequence == position_ + 1) {
        read_event(on_event);
      } else if (sequence == ((position_ + 1) | kDefinitionBit)) {
        read_definition(on_definition);
      } else if (unfinished == Unfinished::kStepOver) {
        ++position_;
      } else {
        break;
      }
    }
    if (position_ != start) {
      // Pairs with the acquire in Writer::claim.
      header_.tail.store(position_, std::memory_order_release);
    }
    return position_ - start;
  }

  [[nodiscard]] uint64_t position() const { return position_; }

  // The number of invalid records, which the job must have overwritten.
  [[nodiscard]] uint64_t damaged() const { return damaged_; }

 private:
  Slot& slot(uint64_t position) { return slots_of(header_)[position & (slot_count_ - 1)]; }

  template <class OnEvent>
  void read_event(OnEvent& on_event) {
    Event event;
    std::memcpy(&event, slot(position_++).body, sizeof event);
    if (event.kind == Kind::kNone || event.kind > kLastKind || event.memory > kLastMemory) {
      ++damaged_;
      return;
    }
    on_event(event);
  }

  template <class OnDefinition>
  void read_definition(OnDefinition& on_definition) {
    DefinitionSlot first{};
    std::memcpy(&first, slot(position_++).body, sizeof first);
    if (first.bytes > kMaxDefinitionBytes || slots_for_definition(first.bytes) > slot_count_) {
      ++damaged_;
      return;
    }
    bytes_.resize(first.bytes);
    for (size_t done = 0; done < first.bytes; done += sizeof(Event)) {
      std::memcpy(&bytes_[done], slot(position_++).body,
                  std::min(sizeof(Event), first.bytes - done));
    }
    on_definition(static_cast<Definition>(first.type), first.id, std::string_view(bytes_));
  }

  Header& header_;
  uint64_t slot_count_;
  uint64_t position_ = 0;
  uint64_t damaged_ = 0;
  std::string bytes_;
};

}  // namespace vramtap::ring
