// A trace, through all that the commands do with one.
//
// The input is a protobuf message whose fields are plain chunks, numbered by their kind. They are
// compressed and given true checksums here. What follows the last field goes into the file as it
// is.
#include <zstd.h>

#include <cstring>

#include "commands.h"
#include "harness.h"
#include "proto/trace/format.h"
#include "trace.pb.h"
#include "wire.h"

namespace vramtap::fuzz {
namespace {

using trace::ChunkKind;

std::string framed(ChunkKind kind, std::string_view plain) {
  std::string stored(ZSTD_compressBound(plain.size()), '\0');
  stored.resize(ZSTD_compress(stored.data(), stored.size(), plain.data(), plain.size(), 1));
  trace::ChunkHeader header{kind, static_cast<uint32_t>(stored.size()),
                            static_cast<uint32_t>(plain.size())};
  header.check = header.expected_check();
  return plain_bytes(header) + stored;
}

std::string file_of(std::string_view input) {
  std::string file = plain_bytes(trace::FileHeader{});
  pb::Index index;
  for (const Field& field : take_fields(input)) {
    const auto kind = static_cast<ChunkKind>(field.number);
    const uint64_t offset = file.size();
    if (kind == ChunkKind::kIndex) {
      // The input cannot know the true offsets, so its own are added to them.
      file += framed(kind, index.SerializeAsString() + field.bytes);
      file += plain_bytes(trace::Trailer{offset});
      continue;
    }
    if (!trace::holds_events(kind) && kind != ChunkKind::kKeyframe) {
      index.add_offsets(offset);
    }
    file += framed(kind, field.bytes);
  }
  return file.append(input);
}

std::vector<Field> chunks_of(const std::string& file) {
  std::vector<Field> chunks;
  for (size_t offset = sizeof(trace::FileHeader); offset + sizeof(trace::Trailer) < file.size();) {
    trace::ChunkHeader header{};
    std::memcpy(&header, &file[offset], sizeof header);
    offset += sizeof header;
    std::string plain(header.plain_bytes, '\0');
    insist(ZSTD_decompress(plain.data(), plain.size(), &file[offset], header.stored_bytes) ==
               plain.size(),
           "whole fixtures");
    offset += header.stored_bytes;
    chunks.push_back({.number = static_cast<uint64_t>(header.kind),
                      .bytes = header.kind != ChunkKind::kIndex ? plain : ""});
  }
  return chunks;
}

// Frames take most of a run's time, so few are kept. And each name gets a control character, which
// no mutation then has to find its place for.
std::string seed_definitions(const std::string& chunk) {
  constexpr int kKeptLocations = 3;
  constexpr char kEscape = '\x1b';
  pb::Definitions definitions;
  insist(definitions.ParseFromString(chunk), "whole fixtures");
  for (pb::Chain& chain : *definitions.mutable_chains()) {
    chain.mutable_locations()->Truncate(std::min(chain.locations_size(), kKeptLocations));
  }
  for (pb::String& string : *definitions.mutable_strings()) {
    *string.mutable_text() += kEscape;
  }
  for (pb::Pool& pool : *definitions.mutable_pools()) {
    *pool.mutable_name() += kEscape;
  }
  for (pb::Device& device : *definitions.mutable_devices()) {
    *device.mutable_name() += kEscape;
    *device.mutable_uuid() += kEscape;
  }
  for (pb::Shape& shape : *definitions.mutable_shapes()) {
    *shape.mutable_dtype() += kEscape;
  }
  if (definitions.has_process()) {
    pb::Process& process = *definitions.mutable_process();
    *process.mutable_host() += kEscape;
    *process.add_command() += kEscape;
    pb::Variable& settings = *process.add_variables();
    settings.set_name("PYTORCH_CUDA_ALLOC_CONF");
    settings.set_value(std::string("max_split_size_mb:512,unknown:") + kEscape);
    *definitions.add_notes() += kEscape;
  }
  return definitions.SerializeAsString();
}

// Each fixture with its summaries, and without, so that its events go through the ledger.
std::vector<std::string> trace_seeds(const std::vector<std::filesystem::path>& traces) {
  std::vector<std::string> seeds;
  for (const std::filesystem::path& path : traces) {
    std::vector<Field> chunks = chunks_of(contents_of(path));
    for (Field& chunk : chunks) {
      if (static_cast<ChunkKind>(chunk.number) == ChunkKind::kDefinitions) {
        chunk.bytes = seed_definitions(chunk.bytes);
      }
    }
    seeds.push_back(message_of(chunks));
    std::erase_if(chunks, [](const Field& chunk) {
      const auto kind = static_cast<ChunkKind>(chunk.number);
      return kind == ChunkKind::kSummary || kind == ChunkKind::kIndex;
    });
    seeds.push_back(message_of(chunks));
  }
  return seeds;
}

void run_trace(std::string_view input) {
  write_file("input.vtrace", file_of(input));
  run_commands_on("input.vtrace");
}

}  // namespace

const Target kTrace{"trace", trace_seeds, run_trace, true};

}  // namespace vramtap::fuzz
