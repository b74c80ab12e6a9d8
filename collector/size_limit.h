// Keeps a trace within --max-size, by leaving out the middle of the run.
#pragma once

#include <algorithm>
#include <optional>

#include "proto/trace/writer.h"

namespace vramtap::collector {

// The file is shortened by copying what is kept, and the limit holds for both copies together.
class SizeLimit {
 public:
  explicit SizeLimit(uint64_t bytes) : bytes_(std::max<uint64_t>(bytes, 32 << 10)) {}

  // So that a chunk is a small part of the limit.
  [[nodiscard]] size_t events_in_chunk() const {
    return std::min<size_t>(bytes_ / 256, trace::kEventsInChunk);
  }
  [[nodiscard]] uint64_t most_between_keyframes() const { return bytes_ / 16; }
  // A trace needs its stacks, so they may have this much even under a small limit.
  [[nodiscard]] uint64_t most_for_definitions() const {
    return std::max<uint64_t>(bytes_ / 32, 4 << 20);
  }

  // Call it after each chunk of events.
  void note_events(const trace::Writer& writer, uint64_t time) {
    if (is_head_full_) {
      return;
    }
    // Summaries count too, or a job that asks for many would fill the limit with them.
    is_head_full_ = writer.size() - writer.definition_bytes() > bytes_ / 20;
    const bool is_first_chunk = head_.offset == 0;  // it is kept however large it is
    if (!is_head_full_ || is_first_chunk) {
      head_ = {writer.size(), time};
    }
  }
  struct Place {
    uint64_t offset = 0;
    uint64_t time = 0;
  };
  // Where the first events end, which are always kept.
  [[nodiscard]] Place end_of_head() const { return head_; }

  [[nodiscard]] bool is_reached(uint64_t file_size) const { return file_size > bytes_ / 5 * 3; }
  // The keyframe from which the latest events are kept. Nothing if too little would be gained, as
  // when stacks and live blocks alone fill the limit.
  [[nodiscard]] std::optional<pb::KeyframePlace> start_of_tail(const trace::Writer& writer) const {
    std::optional<pb::KeyframePlace> start;
    const auto& all = writer.keyframes();
    // The latest keyframe may have no events after it yet.
    for (size_t index = 0; index + 1 < all.size(); ++index) {
      start = all[index];
      if (writer.size() - start->offset() <= bytes_ / 10 * 3) {
        break;
      }
    }
    return start && start->offset() > head_.offset + writer.size() / 8 ? start : std::nullopt;
  }

 private:
  uint64_t bytes_;
  Place head_;
  bool is_head_full_ = false;
};

}  // namespace vramtap::collector
