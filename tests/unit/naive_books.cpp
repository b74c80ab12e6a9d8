#include "naive_books.h"

#include <algorithm>
#include <sstream>

namespace vramtap::test {
namespace {

template <class... Parts>
std::string sentence(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

bool is_in_use(const Piece& piece) { return piece.use == Use::kDirect || piece.use == Use::kBlock; }

}  // namespace

std::string figure_fact(const std::string& name, uint64_t current, uint64_t peak, uint64_t time) {
  return sentence(name, ": ", current, " now, ", peak, " first at ", time);
}

std::string counts_fact(uint64_t allocations, uint64_t frees) {
  return sentence(allocations, " allocations, ", frees, " frees");
}

std::string totals_fact(const std::string& when, uint64_t time, uint64_t allocated,
                        uint64_t reserved) {
  return sentence(when, ": time ", time, ", allocated ", allocated, ", reserved ", reserved);
}

std::string block_fact(const std::string& when, const BlockFact& block) {
  return sentence(when, ": block from stack ", block.stack, " at ", block.address, ", size ",
                  block.size, ", pool ", block.pool, ", born ", block.born, ", requested ",
                  block.requested, ", stream ", block.stream);
}

std::string page_fact(const std::string& when, uint64_t pool, uint64_t address) {
  return sentence(when, ": page of pool ", pool, " at ", address);
}

std::string pool_figure(uint64_t pool, const char* figure) {
  return std::string("pool ").append(std::to_string(pool)).append(" ").append(figure);
}

void NaiveBooks::add(const Piece& piece) {
  pieces.emplace(piece.fact.stack, piece);
  devices_[piece.device].allocations += is_in_use(piece) ? 1 : 0;
}

void NaiveBooks::remove(uint64_t stack) {
  const Piece& piece = pieces.at(stack);
  devices_[piece.device].frees += is_in_use(piece) ? 1 : 0;
  pieces.erase(stack);
}

std::map<std::string, uint64_t> NaiveBooks::sums(int device) const {
  std::map<std::string, uint64_t> sums;
  for (const auto& [stack, piece] : pieces) {
    if (piece.device != device || piece.in_doubt) {
      continue;
    }
    const uint64_t size = piece.fact.size;
    switch (piece.use) {
      case Use::kDirect:
        sums["allocated"] += size;
        sums["reserved"] += size;
        break;
      case Use::kBacking:
        sums["reserved"] += size;
        break;
      case Use::kBlock:
        sums["allocated"] += size;
        sums[pool_figure(piece.fact.pool, "allocated")] += size;
        sums[pool_figure(kAsyncPool, "allocated")] += piece.fact.pool == kChildPool ? size : 0;
        break;
      case Use::kWaiting:
        sums[pool_figure(piece.fact.pool, "pending")] += size;
        break;
      case Use::kManaged:
        sums["managed"] += size;
        break;
      case Use::kPinned:
        sums["pinned"] += size;
        break;
      case Use::kImported:
        sums["imported"] += size;
        break;
    }
  }
  for (const auto& [address, page] : pages) {
    if (page.device == device) {
      sums[pool_figure(page.pool, "reserved")] += kPage;
    }
  }
  for (const auto& [owner, bytes] : pool_holds) {
    if (owner.first == device) {
      sums[pool_figure(owner.second, "reserved")] += bytes;
      sums["reserved"] += owner.second == kChildPool ? 0 : bytes;
    }
  }
  if (overhead[device] != 0) {
    sums["footprint"] = sums["reserved"] + overhead[device];
  }
  return sums;
}

uint64_t NaiveBooks::reserved(int device) const { return sums(device)["reserved"]; }

void NaiveBooks::recount(uint64_t time) {
  for (int index = 0; index < kDevices; ++index) {
    Device& device = devices_[index];
    std::map<std::string, uint64_t> now = sums(index);
    // The first overhead also stands for the time before it, when more may have been reserved.
    const Figure earlier = device.figures["reserved"];
    if (overhead[index] != 0 && !device.figures.contains("footprint") &&
        earlier.peak > earlier.current) {
      device.figures["footprint"] = {0, earlier.peak + overhead[index], earlier.peak_time};
    }
    if (now["allocated"] > device.figures["allocated"].peak) {
      device.at_peak = snapshot(index, "at the peak", time);
    }
    device.allocated_since[time] = now["allocated"];
    for (auto& [name, figure] : device.figures) {
      figure.current = 0;
    }
    for (const auto& [name, bytes] : now) {
      Figure& figure = device.figures[name];
      figure = bytes > figure.peak ? Figure{bytes, bytes, time}
                                   : Figure{bytes, figure.peak, figure.peak_time};
    }
  }
}

void NaiveBooks::note_oom(int device, uint64_t time) {
  devices_[device].at_oom = snapshot(device, "at the OOM", time);
}

Facts NaiveBooks::snapshot(int device, const std::string& when, uint64_t time) const {
  Facts facts = {totals_fact(when, time, sums(device)["allocated"], reserved(device))};
  for (const auto& [stack, piece] : pieces) {
    if (piece.device == device && is_in_use(piece) && !piece.in_doubt) {
      facts.insert(block_fact(when, piece.fact));
    }
  }
  for (const auto& [address, page] : pages) {
    if (page.device == device) {
      facts.insert(page_fact(when, page.pool, address));
    }
  }
  return facts;
}

Facts NaiveBooks::facts(int index, uint64_t end_time) const {
  const Device& device = devices_[index];
  Facts facts = snapshot(index, "at the end", end_time);
  facts.insert(device.at_peak.begin(), device.at_peak.end());
  facts.insert(device.at_oom.begin(), device.at_oom.end());
  facts.insert(counts_fact(device.allocations, device.frees));
  for (const auto& [name, figure] : device.figures) {
    if (figure.peak != 0) {
      facts.insert(figure_fact(name, figure.current, figure.peak, figure.peak_time));
    }
  }
  return facts;
}

uint64_t NaiveBooks::highest(int device, uint64_t from, uint64_t to) const {
  uint64_t high = 0;
  for (const auto& [time, bytes] : devices_[device].allocated_since) {
    if (time < to) {
      high = time < from ? bytes : std::max(high, bytes);
    }
  }
  return high;
}

}  // namespace vramtap::test
