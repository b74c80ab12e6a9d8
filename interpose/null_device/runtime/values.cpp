#include "interpose/null_device/runtime/values.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "interpose/null_device/driver/address_space.h"
#include "interpose/null_device/runtime/graphs.h"

namespace null_device {
namespace {

// Beyond this many bytes, the older half of the pieces that are not tiny is dropped.
constexpr size_t kMostKeptBytes = size_t{512} << 20;
constexpr size_t kTinyPiece = 4096;

struct Piece {
  std::shared_ptr<const std::byte> bytes;
  uint64_t size;
  Quality quality;
  uint64_t serial;

  [[nodiscard]] Piece part(uint64_t offset, uint64_t length) const {
    return {{bytes, bytes.get() + offset}, length, quality, serial};
  }
};
using Pieces = std::map<uint64_t, Piece>;  // by address; they do not overlap

std::mutex values_mutex;
// Never destroyed: PyTorch frees blocks from exit handlers.
Pieces& pieces = *new Pieces;
size_t kept_bytes = 0;
uint64_t last_serial = 0;

uint64_t number_of(const void* address) { return reinterpret_cast<uint64_t>(address); }

// The pieces of a range, cut to fit it, by their offsets in it.
Pieces pieces_in(const void* address, size_t bytes) {
  const uint64_t start = number_of(address);
  const uint64_t end = start + bytes;
  Pieces found;
  auto entry = find_covering(pieces, start);
  for (entry = entry != pieces.end() ? entry : pieces.lower_bound(start);
       entry != pieces.end() && entry->first < end; ++entry) {
    const uint64_t from = std::max(entry->first, start);
    const uint64_t to = std::min(entry->first + entry->second.size, end);
    found.emplace(from - start, entry->second.part(from - entry->first, to - from));
  }
  return found;
}

Pieces find_pieces(const void* address, size_t bytes) {
  const std::lock_guard lock(values_mutex);
  return pieces_in(address, bytes);
}

void split_at(uint64_t address) {
  const auto entry = find_covering(pieces, address);
  if (entry != pieces.end() && entry->first != address) {
    const uint64_t offset = address - entry->first;
    pieces.emplace(address, entry->second.part(offset, entry->second.size - offset));
    entry->second.size = offset;
  }
}

void drop_older_half() {
  std::vector<std::pair<uint64_t, uint64_t>> by_age;
  for (const auto& [address, piece] : pieces) {
    if (piece.size > kTinyPiece) {
      by_age.emplace_back(piece.serial, address);
    }
  }
  std::ranges::sort(by_age);
  for (size_t index = 0; index < by_age.size() && kept_bytes > kMostKeptBytes / 2; ++index) {
    kept_bytes -= pieces.extract(by_age[index].second).mapped().size;
  }
}

void replace(const void* address, size_t bytes, const Pieces& fresh, Quality at_best) {
  // A graph writes its outputs again at each replay, which the null device cannot follow.
  if (!fresh.empty() && cudart::is_capturing_anywhere()) {
    at_best = Quality::kMadeUp;
  }
  const uint64_t start = number_of(address);
  const std::lock_guard lock(values_mutex);
  split_at(start);
  split_at(start + bytes);
  for (auto old = pieces.lower_bound(start); old != pieces.end() && old->first < start + bytes;) {
    kept_bytes -= old->second.size;
    old = pieces.erase(old);
  }
  for (const auto& [offset, piece] : fresh) {
    pieces[start + offset] = {piece.bytes, piece.size, std::min(piece.quality, at_best),
                              ++last_serial};
    kept_bytes += piece.size;
  }
  if (kept_bytes > kMostKeptBytes) {
    drop_older_half();
  }
}

Quality least_quality(const Pieces& found, size_t bytes) {
  Quality least = Quality::kExact;
  for (const auto& [offset, piece] : found) {
    least = std::min(least, piece.quality);
    bytes -= piece.size;
  }
  return bytes == 0 ? least : Quality::kMadeUp;
}

void gather(const Pieces& found, void* destination, size_t bytes) {
  std::memset(destination, 0, bytes);
  for (const auto& [offset, piece] : found) {
    std::memcpy(static_cast<std::byte*>(destination) + offset, piece.bytes.get(), piece.size);
  }
}

std::shared_ptr<std::byte> new_bytes(size_t count) {
  return {new std::byte[count], std::default_delete<std::byte[]>()};
}

}  // namespace

bool is_device_address(const void* address) {
  return number_of(address) - kFirstDeviceAddress < kAddressBytes + kGraphAddressBytes;
}

Quality quality_of(const void* address, size_t bytes) {
  return least_quality(find_pieces(address, bytes), bytes);
}

Values read_values(const void* address, size_t bytes) {
  const Pieces found = find_pieces(address, bytes);
  if (found.size() == 1 && found.begin()->second.size == bytes) {
    return {found.begin()->second.bytes, found.begin()->second.quality};
  }
  const std::shared_ptr<std::byte> whole = new_bytes(bytes);
  gather(found, whole.get(), bytes);
  return {whole, least_quality(found, bytes)};
}

void copy_values_out(void* destination, const void* address, size_t bytes) {
  gather(find_pieces(address, bytes), destination, bytes);
}

void write_values(const void* address, const void* source, size_t bytes, Quality quality) {
  Pieces fresh;
  if (bytes != 0 && bytes <= kMostValueBytes) {
    const std::shared_ptr<std::byte> copy = new_bytes(bytes);
    std::memcpy(copy.get(), source, bytes);
    fresh[0] = {copy, bytes, quality};
  }
  replace(address, bytes, fresh, quality);
}

void write_zeros(const void* address, size_t bytes) {
  // All share these pages, which are never touched.
  static const auto* const zeros = static_cast<const std::byte*>(std::calloc(kMostValueBytes, 1));
  Pieces fresh;
  if (bytes != 0 && bytes <= kMostValueBytes && zeros != nullptr) {
    fresh[0] = {{std::shared_ptr<void>(), zeros}, bytes, Quality::kExact};
  }
  replace(address, bytes, fresh, Quality::kExact);
}

void copy_values(const void* to, const void* from, size_t bytes, Quality at_best) {
  replace(to, bytes, find_pieces(from, bytes), at_best);
}

void doubt_values(const void* address, size_t bytes) {
  copy_values(address, address, bytes, Quality::kMadeUp);
}

void forget_values(const void* address, size_t bytes) {
  replace(address, bytes, {}, Quality::kMadeUp);
}

}  // namespace null_device
