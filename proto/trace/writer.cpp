#include "proto/trace/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "proto/trace/limits.h"

namespace vramtap::trace {
namespace {

constexpr int kCompressionLevel = 3;

[[noreturn]] void fail(const std::filesystem::path& path, const std::string& cause) {
  throw Error("cannot write " + path.string() + ": " + cause);
}

std::filesystem::path temporary_path_of(const std::filesystem::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".new");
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

Writer::Writer(const std::filesystem::path& folder, const pb::Process& process)
    : compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
  create(folder, process);
  // The lock only shows readers that the file is still growing. Failure is ignored, because some
  // file systems have no locks.
  flock(file_.get(), LOCK_EX);
  const FileHeader header;
  pb::Definitions first;
  *first.mutable_process() = process;
  // The file gets its final name only once it is readable, so a kill at any point leaves no broken
  // trace.
  try {
    append(&header, sizeof header);
    write(first);
    if (rename(temporary_path_of(path_).c_str(), path_.c_str()) != 0) {
      fail(path_, std::strerror(errno));
    }
  } catch (const Error&) {
    unlink(temporary_path_of(path_).c_str());
    throw;
  }
}

void Writer::create(const std::filesystem::path& folder, const pb::Process& process) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail(folder, error.message());
  }
  std::string host = process.host();
  std::ranges::replace(host, '/', '_');
  // A pid stays the same across exec, and containers reuse pids.
  for (int number = 0; !file_.is_open(); ++number) {
    path_ = folder / (host + "-" + std::to_string(process.pid()) + "-" + std::to_string(number));
    path_ += kExtension;
    file_ =
        File(open(temporary_path_of(path_).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file_.is_open() && errno != EEXIST) {
      fail(folder, std::strerror(errno));
    }
    // Creating the temporary file reserves the name, unless a trace already has it.
    if (file_.is_open() && access(path_.c_str(), F_OK) == 0) {
      file_ = File();
      unlink(temporary_path_of(path_).c_str());
    }
  }
  unlink(live_path_of(path_).c_str());
}

void Writer::write(const pb::Definitions& definitions) {
  index_.add_offsets(size_);
  write_chunk(ChunkKind::kDefinitions, definitions);
}

bool Writer::write(std::span<const Event> events, uint64_t most_bytes) {
  encoder_.encode(events, columns_);
  const std::string_view chunk = pack(ChunkKind::kEvents, columns_);
  const bool fits = size_ + chunk.size() <= most_bytes;
  if (fits) {
    append(chunk.data(), chunk.size());
  }
  return fits;
}

uint64_t Writer::write_live(const pb::Summary& summary) {
  const FileHeader header;
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += pack(ChunkKind::kSummary, summary);
  const uint64_t summary_bytes = bytes.size();
  bytes += pack(ChunkKind::kIndex, index_);
  const std::filesystem::path live = live_path_of(path_);
  const std::string temporary = live.string() + ".new";
  const File file(
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      rename(temporary.c_str(), live.c_str()) != 0) {
    unlink(temporary.c_str());
  }
  return summary_bytes;
}

void Writer::write(const pb::Summary& summary) { write_chunk(ChunkKind::kSummary, summary); }

void Writer::close(const pb::Summary& summary) {
  index_.add_offsets(size_);
  write(summary);
  const Trailer trailer{.index_offset = size_};
  write_chunk(ChunkKind::kIndex, index_);
  append(&trailer, sizeof trailer);
  unlink(live_path_of(path_).c_str());
}

void Writer::write_chunk(ChunkKind kind, const google::protobuf::MessageLite& message) {
  const std::string_view chunk = pack(kind, message);
  append(chunk.data(), chunk.size());
}

std::string_view Writer::pack(ChunkKind kind, const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > kMaxChunkBytes || !message.SerializeToString(&plain_)) {
    fail(path_, "a record is larger than the format's limit of 256 MiB");
  }
  stored_.resize(sizeof(ChunkHeader) + ZSTD_compressBound(plain_.size()));
  size_t stored =
      ZSTD_compress2(compressor_.get(), stored_.data() + sizeof(ChunkHeader),
                     stored_.size() - sizeof(ChunkHeader), plain_.data(), plain_.size());
  if (ZSTD_isError(stored) != 0) {
    fail(path_, ZSTD_getErrorName(stored));
  }
  stored = pad_to_expansion_limit(stored_.data() + sizeof(ChunkHeader), stored, plain_.size());
  ChunkHeader header{kind, static_cast<uint32_t>(stored), static_cast<uint32_t>(plain_.size())};
  header.check = header.expected_check();
  std::memcpy(stored_.data(), &header, sizeof header);
  return {stored_.data(), sizeof header + stored};
}

void Writer::append(const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(file_.get(), static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno != EINTR) {
      fail(path_, std::strerror(errno));
    }
    done += std::max<ssize_t>(count, 0);
  }
  size_ += bytes;
}

}  // namespace vramtap::trace
