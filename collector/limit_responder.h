// Tells a job under --limit how much memory it holds. The recorder's ledger lags, because events
// wait there for claims, so this class keeps a ledger of its own that gets them at once.
#pragma once

#include <functional>
#include <optional>

#include "collector/ledger/ledger.h"
#include "collector/sampler.h"

namespace vramtap::collector {

class LimitResponder {
 public:
  explicit LimitResponder(ring::Header& header) : header_(header), has_limit_(header.has_limit) {}

  void add(const Event& event) {
    if (has_limit_ && event.kind != Kind::kBlockAllocate && event.kind != Kind::kBlockFree) {
      ledger_.apply(event);
    }
  }
  void define(const pb::Pool& pool) { ledger_.define(pool); }

  // If the job has made a new request, calls catch_up() to read the ring and returns true. The
  // caller must then ask for a sample.
  bool take_request(const std::function<void()>& catch_up);
  // Answers the open request, if `reading` was started after that request was taken.
  void respond_if_fresh(const Sampler::Reading& reading);

 private:
  ring::Header& header_;
  bool has_limit_;
  ledger::Ledger ledger_;
  uint32_t request_ = 0;
  std::optional<uint64_t> requested_ns_;
};

}  // namespace vramtap::collector
