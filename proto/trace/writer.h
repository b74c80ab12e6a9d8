// Writes a trace file. Every method throws trace::Error if the file cannot be written.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "proto/trace/columns.h"
#include "proto/trace/file.h"
#include "proto/trace/format.h"
#include "trace.pb.h"

struct ZSTD_CCtx_s;

namespace vramtap::trace {

class Writer {
 public:
  // Makes HOST-PID-N.vtrace in `folder`, with the first N that is free, and holds a lock on it for
  // as long as it is open. Makes the folder too.
  Writer(const std::filesystem::path& folder, const pb::Process& process);

  void write(const pb::Definitions& definitions);
  // Takes at most kEventsInChunk events. If the file would exceed `most_bytes`, it writes nothing
  // and returns false, and no further events may be written.
  bool write(std::span<const Event> events, uint64_t most_bytes = UINT64_MAX);

  void write(const pb::Summary& summary);

  // Replaces the live file, and returns the size of the summary in it. A full disk is not an error
  // here, because the trace is complete without the live file.
  uint64_t write_live(const pb::Summary& summary);

  // Writes the closing summary, the index and the trailer.
  void close(const pb::Summary& summary);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  void create(const std::filesystem::path& folder, const pb::Process& process);
  // Returns the compressed chunk with its header. The view is valid until the next call.
  std::string_view pack(ChunkKind kind, const google::protobuf::MessageLite& message);
  void write_chunk(ChunkKind kind, const google::protobuf::MessageLite& message);
  void append(const void* data, size_t bytes);

  std::filesystem::path path_;
  File file_;
  uint64_t size_ = 0;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  pb::Index index_;
  Encoder encoder_;
  pb::Events columns_;
  std::string plain_;
  std::string stored_;
};

}  // namespace vramtap::trace
