// The bytes of a trace file, all little-endian:
//
//   FileHeader  (ChunkHeader, one zstd frame with a checksum)…  Trailer
//
// Only a file that was closed has the trailer.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string_view>

namespace vramtap::trace {

inline constexpr std::string_view kExtension = ".vtrace";
// Each version only adds to the one before it, so one reader serves them all.
inline constexpr uint32_t kFormatVersion = 2;
inline constexpr uint32_t kMaxChunkBytes = uint32_t{256} << 20;
inline constexpr uint32_t kMaxEventChunkBytes = uint32_t{8} << 20;
inline constexpr size_t kEventsInChunk = size_t{1} << 16;

// The live file lies beside a trace that is not closed yet. It holds a file header, the latest
// summary, and an index of the trace's definitions and keyframes.
inline std::filesystem::path live_path_of(const std::filesystem::path& trace) {
  return trace.parent_path() / ("." + trace.stem().string() + ".live");
}

using Magic = std::array<char, 8>;
inline constexpr Magic kFileMagic = {'\x89', 'V', 'T', 'R', 'A', 'C', 'E', '\n'};
inline constexpr Magic kTrailerMagic = {'\x89', 'V', 'T', 'D', 'O', 'N', 'E', '\n'};

struct FileHeader {
  Magic magic = kFileMagic;
  uint32_t version = kFormatVersion;
};
static_assert(sizeof(FileHeader) == 12);

enum class ChunkKind : uint32_t {
  kDefinitions = 1,
  kColumnEvents = 2,  // no longer written
  kSummary = 3,
  kIndex = 4,
  kEvents = 5,
  kKeyframe = 6,
};

constexpr bool holds_events(ChunkKind kind) {
  return kind == ChunkKind::kEvents || kind == ChunkKind::kColumnEvents;
}

struct ChunkHeader {
  ChunkKind kind;
  uint32_t stored_bytes;
  uint32_t plain_bytes;
  uint32_t check;

  // FNV-1a over the three words before it.
  [[nodiscard]] constexpr uint32_t expected_check() const {
    uint32_t hash = 0x811c9dc5;
    for (const uint32_t word : {static_cast<uint32_t>(kind), stored_bytes, plain_bytes}) {
      hash = (hash ^ word) * 0x01000193;
    }
    return hash;
  }
};
static_assert(sizeof(ChunkHeader) == 16);

struct Trailer {
  uint64_t index_offset;
  Magic magic = kTrailerMagic;
};
static_assert(sizeof(Trailer) == 16);

// Its message is for the user: it names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace vramtap::trace
