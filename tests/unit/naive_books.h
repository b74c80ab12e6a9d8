// What the ledger should say, worked out the slow way. It sees no events: the job tells it what
// exists and what for, and after each change it adds everything up again and copies each peak.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace vramtap::test {

inline constexpr int kDevices = 3;
inline constexpr uint64_t kPage = 4096;

inline constexpr int kAsyncPool = 1;
inline constexpr int kTellingPool = 3;  // reports its segments, and its blocks' streams
inline constexpr int kTersePool = 4;    // reports only its blocks
inline constexpr int kChildPool = 5;    // lives in kAsyncPool

// Sentences such as "pool 3 reserved: 0 now, 8192 first at 17", so that a difference can be read.
using Facts = std::multiset<std::string>;

struct BlockFact {
  uint64_t stack;
  uint64_t address;
  uint64_t size;
  uint64_t pool;
  uint64_t born;
  uint64_t requested;  // 0 if unknown
  uint64_t stream;     // 1 if unknown
};

std::string figure_fact(const std::string& name, uint64_t current, uint64_t peak, uint64_t time);
std::string counts_fact(uint64_t allocations, uint64_t frees);
std::string totals_fact(const std::string& when, uint64_t time, uint64_t allocated,
                        uint64_t reserved);
std::string block_fact(const std::string& when, const BlockFact& block);
// Segments are compared page by page, since it means nothing where a list of them is divided.
std::string page_fact(const std::string& when, uint64_t pool, uint64_t address);
std::string pool_figure(uint64_t pool, const char* figure);

enum class Use : uint8_t { kDirect, kBacking, kBlock, kWaiting, kManaged, kPinned, kImported };

struct Piece {
  int device;
  Use use;
  BlockFact fact;
  bool in_doubt = false;  // between a free that will fail and its retraction, it does not count
};

class NaiveBooks {
 public:
  struct Page {
    int device;
    int pool;
  };

  // The job edits these, then calls recount().
  std::map<uint64_t, Piece> pieces;                    // by the stack, which is unique
  std::map<uint64_t, Page> pages;                      // of segments, by address
  std::map<std::pair<int, int>, uint64_t> pool_holds;  // by device and pool, if it has no segments
  uint64_t overhead[kDevices] = {};                    // 0 until it has been sampled

  void add(const Piece& piece);
  void remove(uint64_t stack);
  void recount(uint64_t time);
  void note_oom(int device, uint64_t time);

  [[nodiscard]] uint64_t reserved(int device) const;
  [[nodiscard]] Facts facts(int index, uint64_t end_time) const;
  // The most that was allocated at any moment from `from` until before `to`.
  [[nodiscard]] uint64_t highest(int device, uint64_t from, uint64_t to) const;

 private:
  struct Figure {
    uint64_t current = 0;
    uint64_t peak = 0;
    uint64_t peak_time = 0;
  };
  struct Device {
    std::map<std::string, Figure> figures;
    std::map<uint64_t, uint64_t> allocated_since = {{0, 0}};  // by time
    uint64_t allocations = 0;
    uint64_t frees = 0;
    Facts at_peak;
    Facts at_oom;
  };

  [[nodiscard]] std::map<std::string, uint64_t> sums(int device) const;
  [[nodiscard]] Facts snapshot(int device, const std::string& when, uint64_t time) const;

  Device devices_[kDevices];
};

}  // namespace vramtap::test
