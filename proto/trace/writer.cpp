#include "proto/trace/writer.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "proto/trace/limits.h"

namespace vramtap::trace {
namespace {

constexpr int kCompressionLevel = 3;

template <class Plain>
std::string plain_bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A very regular job can compress better than the reader's limit on expansion allows. This appends
// a skippable frame, which zstd ignores, to bring the chunk within that limit.
size_t pad_to_expansion_limit(char* frame, size_t stored, size_t plain) {
  const size_t least = plain / kMaxExpansion;
  if (stored >= least) {
    return stored;
  }
  const uint32_t head[] = {ZSTD_MAGIC_SKIPPABLE_START, static_cast<uint32_t>(least - stored)};
  std::memcpy(frame + stored, head, sizeof head);
  std::memset(frame + stored + sizeof head, 0, least - stored);
  return least + sizeof head;
}

}  // namespace

Writer::Writer(const std::filesystem::path& folder, const pb::Process& process, DiskRunner run)
    : run_(std::move(run)), compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  output_ = std::make_shared<Output>(folder, process, start(process));
}

Writer::Writer(File unnamed, const pb::Process& process)
    : compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  output_ = std::make_shared<Output>(std::move(unnamed), start(process));
}

std::string Writer::start(const pb::Process& process) {
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
  pb::Definitions first;
  *first.mutable_process() = process;
  std::string bytes = plain_bytes_of(FileHeader{}) + chunk_of(ChunkKind::kDefinitions, first);
  size_ = bytes.size();
  definitions_.push_back({sizeof(FileHeader), size_ - sizeof(FileHeader)});
  return bytes;
}

void Writer::write(const pb::Definitions& definitions) {
  std::string chunk = chunk_of(ChunkKind::kDefinitions, definitions);
  definitions_.push_back({size_, chunk.size()});
  definition_bytes_ += chunk.size();
  append(std::move(chunk));
}

uint64_t Writer::write(std::span<const Event> events) {
  packer_.pack(events, packed_);
  return append(chunk_of(ChunkKind::kEvents, packed_,
                         {packed_.codes().size(), packed_.times().size(),
                          packed_.lanes().size() + packed_.ranks().size()}));
}

uint64_t Writer::write(const Keyframe& keyframe) {
  pb::Keyframe message = keyframe.head;
  std::vector<Event> events;
  packer_ = {};
  for (const StateEvent& one : keyframe.state) {
    message.add_phases(one.phase);
    events.push_back(one.event);
    if (events.size() == kEventsInChunk || &one == &keyframe.state.back()) {
      packer_.pack(events, *message.add_state());
      events.clear();
    }
  }
  packer_ = {};
  pb::KeyframePlace& place = keyframes_.emplace_back();
  place.set_offset(size_);
  place.set_time(message.time());
  place.set_events(message.events());
  return append(chunk_of(ChunkKind::kKeyframe, message));
}

uint64_t Writer::write(const pb::Summary& summary) {
  return append(chunk_of(ChunkKind::kSummary, summary));
}

pb::Index Writer::index() const {
  pb::Index index;
  for (const ByteRange& chunk : definitions_) {
    index.add_offsets(chunk.offset);
  }
  index.mutable_keyframes()->Add(keyframes_.begin(), keyframes_.end());
  return index;
}

uint64_t Writer::write_live(const pb::Summary& summary) {
  std::string bytes = plain_bytes_of(FileHeader{}) + chunk_of(ChunkKind::kSummary, summary) +
                      chunk_of(ChunkKind::kIndex, index());
  const size_t size = bytes.size();
  run_([output = output_, bytes = std::move(bytes)] { output->replace_live(bytes); }, size);
  return size;
}

void Writer::remove_live() {
  run_([output = output_] { output->remove_live(); }, 0);
}

void Writer::drop_between(uint64_t offset, const pb::KeyframePlace& keyframe) {
  const uint64_t tail = keyframe.offset();
  std::vector<ByteRange> kept = {{0, offset}};
  uint64_t new_tail = offset;
  for (ByteRange& chunk : definitions_) {
    if (chunk.offset >= tail) {
      chunk.offset -= tail - new_tail;
    } else if (chunk.offset >= offset) {
      kept.push_back(chunk);
      chunk.offset = std::exchange(new_tail, new_tail + chunk.size);
    }
  }
  kept.push_back({tail, size_ - tail});
  size_ -= tail - new_tail;
  std::erase_if(keyframes_, [&](const pb::KeyframePlace& place) {
    return place.offset() >= offset && place.offset() < tail;
  });
  for (pb::KeyframePlace& place : keyframes_) {
    place.set_offset(place.offset() - (place.offset() >= tail ? tail - new_tail : 0));
  }
  run_([output = output_, kept = std::move(kept)] { output->keep_only(kept); }, 0);
}

void Writer::close(const pb::Summary& summary) {
  pb::Index whole = index();
  whole.add_offsets(size_);
  write(summary);
  append(chunk_of(ChunkKind::kIndex, whole) + plain_bytes_of(Trailer{.index_offset = size_}));
  remove_live();
}

std::string Writer::chunk_of(ChunkKind kind, const google::protobuf::MessageLite& message,
                             std::initializer_list<size_t> parts) {
  constexpr size_t kSmallestPart = 256;  // a part has its own tables
  const auto fail = [&](const std::string& cause) { fail_to_write(output_ ? path() : "", cause); };
  if (message.ByteSizeLong() > kMaxChunkBytes || !message.SerializeToString(&plain_)) {
    fail("a record is larger than the format's limit of 256 MiB");
  }
  stored_.resize(ZSTD_compressBound(plain_.size()));
  ZSTD_CCtx_setPledgedSrcSize(compressor_.get(), plain_.size());
  ZSTD_outBuffer out{stored_.data(), stored_.size(), 0};
  ZSTD_inBuffer in{plain_.data(), 0, 0};
  const auto compress = [&](ZSTD_EndDirective directive) {
    if (const size_t left = ZSTD_compressStream2(compressor_.get(), &out, &in, directive)) {
      fail(ZSTD_getErrorName(left));
    }
  };
  for (const size_t part : parts) {
    in.size += part;
    if (in.size - in.pos >= kSmallestPart) {
      compress(ZSTD_e_flush);
    }
  }
  in.size = plain_.size();
  compress(ZSTD_e_end);
  const size_t stored = pad_to_expansion_limit(stored_.data(), out.pos, plain_.size());
  ChunkHeader header{kind, static_cast<uint32_t>(stored), static_cast<uint32_t>(plain_.size())};
  header.check = header.expected_check();
  return plain_bytes_of(header).append(stored_, 0, stored);
}

uint64_t Writer::append(std::string bytes) {
  const size_t size = bytes.size();
  size_ += size;
  run_([output = output_, bytes = std::move(bytes)] { output->append(bytes); }, size);
  return size;
}

}  // namespace vramtap::trace
