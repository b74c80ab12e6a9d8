#include <algorithm>
#include <numeric>
#include <optional>

#include "tools/predict/allocator/hash.h"
#include "tools/predict/changes/batch_size.h"

namespace vramtap::tools {
namespace {

// An index of every run of `length` keys, to find where one occurs next.
class KeyRuns {
 public:
  KeyRuns(std::span<const uint64_t> keys, size_t length) : keys_(keys), length_(length) {
    for (size_t at = 0; at < keys.size(); ++at) {
      places_.emplace_back(hash_at(at), at);
    }
    std::ranges::sort(places_);
  }

  [[nodiscard]] size_t size() const { return keys_.size(); }

  [[nodiscard]] uint64_t hash_at(size_t at) const {
    const auto run = keys_.subspan(at, std::min(length_, keys_.size() - at));
    return std::accumulate(run.begin(), run.end(), uint64_t{0}, mix);
  }

  [[nodiscard]] std::optional<size_t> find(uint64_t hash, size_t from) const {
    const auto found = std::ranges::lower_bound(places_, std::pair(hash, from));
    return found != places_.end() && found->first == hash ? std::optional(found->second)
                                                          : std::nullopt;
  }

 private:
  std::span<const uint64_t> keys_;
  size_t length_;
  std::vector<std::pair<uint64_t, size_t>> places_;
};

using KeyPosition = std::pair<size_t, size_t>;

// The nearest place at which the two agree again.
std::optional<KeyPosition> rejoin(const KeyRuns& first, const KeyRuns& second, KeyPosition at) {
  constexpr size_t kMostSkipped = 64;  // in the one that skips less
  std::optional<KeyPosition> best;
  const auto consider = [&](std::optional<size_t> one, std::optional<size_t> other) {
    if (one && other && (!best || *one + *other < best->first + best->second)) {
      best = {*one, *other};
    }
  };
  for (size_t skip = 0;
       skip < kMostSkipped && at.first + skip < first.size() && at.second + skip < second.size();
       ++skip) {
    consider(at.first + skip, second.find(first.hash_at(at.first + skip), at.second));
    consider(first.find(second.hash_at(at.second + skip), at.first), at.second + skip);
  }
  return best;
}

}  // namespace

std::vector<KeyPosition> align(std::span<const uint64_t> first, std::span<const uint64_t> second) {
  const KeyRuns first_runs(first, 3);
  const KeyRuns second_runs(second, 3);
  const KeyRuns first_keys(first, 1);
  const KeyRuns second_keys(second, 1);
  std::vector<KeyPosition> pairs;
  for (KeyPosition at; at.first < first.size() && at.second < second.size();
       ++at.first, ++at.second) {
    if (first[at.first] != second[at.second]) {
      std::optional<KeyPosition> next = rejoin(first_runs, second_runs, at);
      next = next ? next : rejoin(first_keys, second_keys, at);
      if (!next) {
        continue;
      }
      at = *next;
    }
    pairs.push_back(at);
  }
  return pairs;
}

}  // namespace vramtap::tools
