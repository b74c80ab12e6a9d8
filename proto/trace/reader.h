// Reads a trace file up to its end or its first damage.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "proto/trace/columns.h"
#include "proto/trace/file.h"
#include "proto/trace/format.h"
#include "proto/trace/keyframe.h"
#include "proto/trace/packing.h"
#include "trace.pb.h"

namespace vramtap::trace {

struct Visitor {
  std::function<void(pb::Definitions&)> on_definitions;
  std::function<void(pb::Summary&)> on_summary;
  // Called for each chunk of events, after its checksum has been checked.
  std::function<void()> on_event_chunk;
  // If this is empty, events are not decoded.
  std::function<void(std::span<const Event>)> on_events;
  std::function<void(const pb::KeyframePlace&)> on_keyframe;
};

struct Damage {
  uint64_t offset;
  bool cut;  // the file ends inside a chunk; otherwise a chunk is corrupt or past a limit
};

// Called after each chunk with the share of the file that has been read. A program may set it once.
inline std::function<void(const std::filesystem::path&, double share)> on_progress;

class Reader {
 public:
  // Throws trace::Error unless `path` is a trace of a version that this program reads.
  // If `file` is given, it reads that and not what now has the name.
  explicit Reader(const std::filesystem::path& path, std::shared_ptr<const File> file = nullptr);

  // A collector shortens its trace by replacing it, so whoever reads it twice must keep it open.
  [[nodiscard]] const std::shared_ptr<const File>& file() const { return file_; }

  // Visits every chunk that was in the file when it was opened.
  std::optional<Damage> read_all(const Visitor& visitor);

  // Visits the definitions, the closing summary and the places of keyframes, in a time that does
  // not depend on the number of events. False if the file was not closed or these are damaged.
  bool read_indexed(const Visitor& visitor);

  // Like read_indexed(), but from the live file, which is about a second behind the job. False if
  // there is no live file.
  bool read_live(const Visitor& visitor);

  // For reading at one's own pace, in place of read_all(). It stops after each chunk of events and
  // at each keyframe. kEnd is also for damage.
  enum class Next : uint8_t { kEvents, kKeyframe, kEnd };
  Next next(std::vector<Event>& events);
  // The keyframe at which it stopped. Its state is unpacked only by the second, which returns
  // nothing if that is damaged.
  [[nodiscard]] const pb::Keyframe& keyframe_head() const { return keyframe_; }
  [[nodiscard]] std::optional<Keyframe> unpack_keyframe() const;
  // Makes next() go on from there. Throws trace::Error if the file no longer has it in that place.
  void go_to(const pb::KeyframePlace& keyframe);

  // Reads only the description of the process, from the first chunk. Nothing if that is cut or
  // damaged.
  std::optional<pb::Process> read_process();

  // True while a collector has the file open.
  [[nodiscard]] bool is_being_written() const { return being_written_; }

 private:
  enum class Outcome : uint8_t { kRead, kCut, kCorrupt };

  bool read_at(uint64_t offset, void* data, size_t bytes) const;
  void begin_pass();
  Outcome read_chunk(uint64_t offset, ChunkHeader& header);
  bool visit(ChunkKind kind, uint64_t offset, const Visitor& visitor);

  bool decode_events(ChunkKind kind, std::vector<Event>& events);
  bool parse_keyframe();
  bool visit_all(const pb::Index& index, const Visitor& visitor);
  void report_progress(uint64_t offset) const;

  std::filesystem::path path_;
  std::shared_ptr<const File> file_;
  uint64_t size_ = 0;
  uint64_t plain_bytes_left_ = 0;  // how many more bytes this pass may decompress
  bool being_written_ = false;
  std::string stored_;
  std::string plain_;
  uint64_t next_offset_ = sizeof(FileHeader);
  ColumnDecoder column_decoder_;
  pb::Events columns_;
  std::optional<Unpacker> unpacker_;  // made at the first events after a keyframe
  pb::PackedEvents packed_;
  pb::Keyframe keyframe_;
  std::vector<Event> events_;
};

bool is_being_written(const File& trace);

}  // namespace vramtap::trace
