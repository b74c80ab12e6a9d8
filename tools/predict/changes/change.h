// A what-if: a function from lifetimes to lifetimes.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {

// Given each lifetime at its birth, returns those that take its place: none, itself, or several.
// Each starts right after birth number `birth.sequence`, and one with a `death` ends likewise. One
// without ends with the original, and is dropped if it has not started by then.
using Change = std::function<std::vector<Lifetime>(const Lifetime&)>;

// Stands between a stream of lifetimes and its visitor, and applies a change. It holds only the
// lifetimes that are alive or not yet born.
class ChangedLifetimes {
 public:
  ChangedLifetimes(Change change, LifetimeVisitor next)
      : change_(std::move(change)), next_(std::move(next)) {}

  void on_birth(const Lifetime& original);
  void on_death(const Lifetime& original);

 private:
  struct Entry {
    Lifetime life;
    bool is_born = false;
  };
  void play_up_to(uint64_t sequence);

  Change change_;
  LifetimeVisitor next_;
  std::map<uint64_t, Entry> entries_;  // by new id
  // New ids, by sequence and by whether that is their death. Births come first.
  std::multimap<std::pair<uint64_t, bool>, uint64_t> schedule_;
  std::multimap<uint64_t, uint64_t> followers_;  // new ids, by the original whose death they share
  uint64_t last_id_ = 0;
};

}  // namespace vramtap::tools
