#include "proto/trace/reader.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "proto/trace/limits.h"

namespace vramtap::trace {
namespace {

template <class Message>
bool deliver(const std::string& bytes, const std::function<void(Message&)>& receive) {
  Message message;
  if (receive && (!message.ParseFromString(bytes) || !is_within_limits(message))) {
    return false;
  }
  if (receive) {
    receive(message);
  }
  return true;
}

}  // namespace

bool is_being_written(const File& trace) {
  if (flock(trace.get(), LOCK_SH | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK;
  }
  flock(trace.get(), LOCK_UN);
  return false;
}

// O_NONBLOCK, so that a pipe is refused instead of waited for.
Reader::Reader(const std::filesystem::path& path, std::shared_ptr<const File> file)
    : path_(path),
      file_(file ? std::move(file)
                 : std::make_shared<File>(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK))) {
  const std::string name = path.string();
  if (!file_->is_open()) {
    throw Error("cannot open " + name + ": " + std::strerror(errno) +
                ". Check the path and its permissions.");
  }
  // One that has lost its name was replaced just now, by its collector.
  being_written_ = trace::is_being_written(*file_) || !has_name(*file_, path_);
  struct stat status{};
  if (fstat(file_->get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Error(name + " is not a regular file. Give a run folder, a .vtrace file or a snapshot.");
  }
  size_ = status.st_size;
  begin_pass();
  if (size_ == 0) {
    throw Error(name +
                " is empty: the disk was full, or the collector was killed as it started. "
                "Trace the job again.");
  }
  FileHeader header;
  if (!read_at(0, &header, std::min<uint64_t>(size_, sizeof header)) ||
      header.magic != kFileMagic) {
    throw Error(name +
                " is not a vramtap trace. Give a run folder, a .vtrace file from one, or a "
                "snapshot that PyTorch pickled.");
  }
  if (header.version == 0 || header.version > kFormatVersion) {
    throw Error(name + " has trace format " + std::to_string(header.version) +
                ", and this vramtap reads formats 1 to " + std::to_string(kFormatVersion) +
                ". Read it with a newer vramtap.");
  }
}

bool Reader::read_at(uint64_t offset, void* data, size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    return false;
  }
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(file_->get(), static_cast<char*>(data) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return false;
    }
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

void Reader::begin_pass() { plain_bytes_left_ = kFreePlainBytes + kMaxExpansion * size_; }

Reader::Outcome Reader::read_chunk(uint64_t offset, ChunkHeader& header) {
  if (!read_at(offset, &header, sizeof header)) {
    return Outcome::kCut;
  }
  if (header.check != header.expected_check() ||
      header.plain_bytes > (holds_events(header.kind) ? kMaxEventChunkBytes : kMaxChunkBytes) ||
      header.stored_bytes > ZSTD_compressBound(header.plain_bytes)) {
    return Outcome::kCorrupt;
  }
  if (header.stored_bytes > size_ - offset - sizeof header) {
    return Outcome::kCut;
  }
  if (header.plain_bytes > plain_bytes_left_) {
    return Outcome::kCorrupt;
  }
  plain_bytes_left_ -= header.plain_bytes;
  stored_.resize(header.stored_bytes);
  if (!read_at(offset + sizeof header, stored_.data(), stored_.size())) {
    return Outcome::kCut;
  }
  plain_.resize(header.plain_bytes);
  const size_t plain =
      ZSTD_decompress(plain_.data(), plain_.size(), stored_.data(), stored_.size());
  return plain == plain_.size() ? Outcome::kRead : Outcome::kCorrupt;
}

bool Reader::decode_events(ChunkKind kind, std::vector<Event>& events) {
  if (kind == ChunkKind::kColumnEvents) {
    return columns_.ParseFromString(plain_) && column_decoder_.decode(columns_, events);
  }
  events.clear();
  Unpacker& unpacker = unpacker_ ? *unpacker_ : unpacker_.emplace();
  return packed_.ParseFromString(plain_) && unpacker.unpack(packed_, events);
}

bool Reader::parse_keyframe() {
  unpacker_.reset();
  return keyframe_.ParseFromString(plain_);
}

std::optional<Keyframe> Reader::unpack_keyframe() const {
  Unpacker unpacker;
  std::vector<Event> events;
  if (!std::ranges::all_of(keyframe_.state(),
                           [&](const auto& part) { return unpacker.unpack(part, events); }) ||
      std::ssize(events) != keyframe_.phases_size()) {
    return std::nullopt;
  }
  Keyframe keyframe{keyframe_};
  keyframe.head.clear_state();
  keyframe.head.clear_phases();
  for (const Event& event : events) {
    keyframe.state.push_back({event, keyframe_.phases(static_cast<int>(keyframe.state.size()))});
  }
  return keyframe;
}

void Reader::go_to(const pb::KeyframePlace& keyframe) {
  ChunkHeader header{};
  if (read_chunk(keyframe.offset(), header) != Outcome::kRead ||
      header.kind != ChunkKind::kKeyframe || !parse_keyframe() ||
      keyframe_.events() != keyframe.events()) {
    throw Error(path_.string() +
                " is damaged at a keyframe. Copy it again, or trace the job again.");
  }
  next_offset_ = keyframe.offset();
}

void Reader::report_progress(uint64_t offset) const {
  if (on_progress) {
    on_progress(path_, static_cast<double>(offset) / static_cast<double>(size_));
  }
}

Reader::Next Reader::next(std::vector<Event>& events) {
  for (ChunkHeader header{};
       read_chunk(next_offset_, header) == Outcome::kRead && header.kind != ChunkKind::kIndex;) {
    report_progress(next_offset_ += sizeof header + header.stored_bytes);
    if (holds_events(header.kind)) {
      return decode_events(header.kind, events) ? Next::kEvents : Next::kEnd;
    }
    if (header.kind == ChunkKind::kKeyframe) {
      return parse_keyframe() ? Next::kKeyframe : Next::kEnd;
    }
  }
  return Next::kEnd;
}

bool Reader::visit(ChunkKind kind, uint64_t offset, const Visitor& visitor) {
  if (kind == ChunkKind::kDefinitions) {
    return deliver(plain_, visitor.on_definitions);
  }
  if (kind == ChunkKind::kSummary) {
    return deliver(plain_, visitor.on_summary);
  }
  if (kind == ChunkKind::kKeyframe && !parse_keyframe()) {
    return false;
  }
  if (kind == ChunkKind::kKeyframe && visitor.on_keyframe) {
    pb::KeyframePlace place;
    place.set_offset(offset);
    place.set_time(keyframe_.time());
    place.set_events(keyframe_.events());
    visitor.on_keyframe(place);
  }
  if (holds_events(kind) && visitor.on_event_chunk) {
    visitor.on_event_chunk();
  }
  if (holds_events(kind) && visitor.on_events) {
    if (!decode_events(kind, events_)) {
      return false;
    }
    visitor.on_events(events_);
  }
  return true;
}

std::optional<Damage> Reader::read_all(const Visitor& visitor) {
  column_decoder_ = {};
  unpacker_.reset();
  begin_pass();
  for (uint64_t offset = sizeof(FileHeader); offset != size_;) {
    ChunkHeader header{};
    const Outcome outcome = read_chunk(offset, header);
    if (outcome != Outcome::kRead || !visit(header.kind, offset, visitor)) {
      return Damage{.offset = std::min(offset, size_), .cut = outcome == Outcome::kCut};
    }
    if (header.kind == ChunkKind::kIndex) {
      break;
    }
    report_progress(offset += sizeof header + header.stored_bytes);
  }
  return std::nullopt;
}

std::optional<pb::Process> Reader::read_process() {
  begin_pass();
  ChunkHeader header{};
  pb::Definitions first;
  return read_chunk(sizeof(FileHeader), header) == Outcome::kRead && first.ParseFromString(plain_)
             ? std::optional(first.process())
             : std::nullopt;
}

bool Reader::read_indexed(const Visitor& visitor) {
  begin_pass();
  Trailer trailer{};
  ChunkHeader header{};
  pb::Index index;
  if (!read_at(size_ - sizeof trailer, &trailer, sizeof trailer) ||
      trailer.magic != kTrailerMagic ||
      read_chunk(trailer.index_offset, header) != Outcome::kRead ||
      header.kind != ChunkKind::kIndex || !index.ParseFromString(plain_)) {
    return false;
  }
  return visit_all(index, visitor);
}

bool Reader::read_live(const Visitor& visitor) {
  try {
    Reader live(live_path_of(path_));
    ChunkHeader header{};
    pb::Summary summary;
    pb::Index index;
    if (live.read_chunk(sizeof(FileHeader), header) != Outcome::kRead ||
        !live.visit(ChunkKind::kSummary, 0,
                    {.on_summary = [&](pb::Summary& read) { summary = std::move(read); }}) ||
        live.read_chunk(sizeof(FileHeader) + sizeof header + header.stored_bytes, header) !=
            Outcome::kRead ||
        !index.ParseFromString(live.plain_)) {
      return false;
    }
    // The live file may point past the size that the trace had when it was opened.
    if (!has_name(*file_, path_) || !Reader(path_, file_).visit_all(index, visitor)) {
      return false;
    }
    visitor.on_summary(summary);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool Reader::visit_all(const pb::Index& index, const Visitor& visitor) {
  if (visitor.on_keyframe) {
    std::ranges::for_each(index.keyframes(), visitor.on_keyframe);
  }
  ChunkHeader header{};
  return std::ranges::adjacent_find(index.offsets(), std::greater_equal{}) ==
             index.offsets().end() &&
         std::ranges::all_of(index.offsets(), [&](uint64_t offset) {
           return read_chunk(offset, header) == Outcome::kRead &&
                  visit(header.kind, offset, visitor);
         });
}

}  // namespace vramtap::trace
