// Tells a job under --limit how much it holds. The recorder's ledger waits for claims, so this has
// one of its own, which does not.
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
    if (has_limit_ && event.kind != Kind::kBlockTake && event.kind != Kind::kBlockFree) {
      ledger_.apply(event);
    }
  }
  void define(const pb::Pool& pool) { ledger_.define(pool); }

  // If there is a new one, calls catch_up() to have the ring read, and returns true: the caller
  // must then ask for a sample.
  bool take_request(const std::function<void()>& catch_up);
  void respond_if_fresh(const Sampler::Reading& reading);

 private:
  ring::Header& header_;
  bool has_limit_;
  ledger::Ledger ledger_;
  uint32_t request_ = 0;
  std::optional<uint64_t> requested_ns_;
};

}  // namespace vramtap::collector
