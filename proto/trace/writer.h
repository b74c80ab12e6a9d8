// Turns records into the chunks of a trace file, and knows where each lies. A method throws
// trace::Error if the file cannot be written.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "proto/trace/format.h"
#include "proto/trace/keyframe.h"
#include "proto/trace/output.h"
#include "proto/trace/packing.h"

struct ZSTD_CCtx_s;

namespace vramtap::trace {

// Runs some work on the disk, now or later, but in order. The work holds that many bytes.
using DiskRunner = std::function<void(std::function<void()> work, size_t bytes)>;

class Writer {
 public:
  // The file is made at once, as Output says.
  Writer(const std::filesystem::path& folder, const pb::Process& process, DiskRunner run = run_now);
  Writer(File unnamed, const pb::Process& process);

  void write(const pb::Definitions& definitions);
  // These three return the bytes that they added. The first takes at most kEventsInChunk events.
  uint64_t write(std::span<const Event> events);
  uint64_t write(const Keyframe& keyframe);
  uint64_t write(const pb::Summary& summary);

  // Replaces the live file, and returns its size.
  uint64_t write_live(const pb::Summary& summary);
  void remove_live();

  // Leaves out all but the definitions from `offset`, where a chunk starts, up to a keyframe.
  void drop_between(uint64_t offset, const pb::KeyframePlace& keyframe);

  // Writes the closing summary, the index and the trailer.
  void close(const pb::Summary& summary);

  [[nodiscard]] const std::filesystem::path& path() const { return output_->path(); }
  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] uint64_t definition_bytes() const { return definition_bytes_; }
  [[nodiscard]] const std::vector<pb::KeyframePlace>& keyframes() const { return keyframes_; }

 private:
  static void run_now(const std::function<void()>& work, size_t /*bytes*/) { work(); }
  // Sets the compressor up, and returns the first bytes of the file.
  std::string start(const pb::Process& process);
  // The compressed chunk with its header. Each of `parts` is the size of some bytes that are best
  // compressed by themselves.
  std::string chunk_of(ChunkKind kind, const google::protobuf::MessageLite& message,
                       std::initializer_list<size_t> parts = {});
  [[nodiscard]] pb::Index index() const;
  uint64_t append(std::string bytes);

  DiskRunner run_ = run_now;
  std::shared_ptr<Output> output_;
  uint64_t size_ = 0;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  std::vector<ByteRange> definitions_;
  uint64_t definition_bytes_ = 0;
  std::vector<pb::KeyframePlace> keyframes_;
  Packer packer_;
  pb::PackedEvents packed_;
  std::string plain_;
  std::string stored_;
};

}  // namespace vramtap::trace
