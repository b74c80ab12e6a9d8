// Writes a trace file. Every method throws trace::Error if the file cannot be written.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "proto/ring/event.h"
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
  void write(std::span<const Event> events);

  void write(const pb::Summary& summary);

  // Writes the closing summary, the index and the trailer.
  void close(const pb::Summary& summary);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  void create(const std::filesystem::path& folder, const pb::Process& process);
  void write_chunk(ChunkKind kind, const google::protobuf::MessageLite& message);
  void append(const void* data, size_t bytes);

  std::filesystem::path path_;
  File file_;
  uint64_t size_ = 0;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  pb::Index index_;
  pb::Events columns_;
  std::string plain_;
  std::string stored_;
};

}  // namespace vramtap::trace
