#include "proto/trace/output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "proto/trace/format.h"

namespace vramtap::trace {
namespace {

std::filesystem::path draft_path_of(const std::filesystem::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".new");
}

File create_draft(const std::filesystem::path& path, mode_t mode) {
  return File(open(draft_path_of(path).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

}  // namespace

void fail_to_write(const std::filesystem::path& path, const std::string& cause) {
  throw Error("cannot write " + (path.empty() ? "the trace" : path.string()) + ": " + cause);
}

// The file gets its name only once it is readable, so a kill at any point leaves no broken trace.
template <class Fill>
void Output::publish(File draft, Fill fill) {
  // The lock only shows readers that the file is still growing. Failure is ignored, because some
  // file systems have no locks.
  flock(draft.get(), LOCK_EX);
  try {
    fill(draft);
    if (rename(draft_path_of(path_).c_str(), path_.c_str()) != 0) {
      fail_to_write(path_, std::strerror(errno));
    }
  } catch (const Error&) {
    unlink(draft_path_of(path_).c_str());
    throw;
  }
  file_ = std::move(draft);
}

Output::Output(const std::filesystem::path& folder, const pb::Process& process,
               std::string_view start) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail_to_write(folder, error.message());
  }
  std::string host = process.host();
  std::ranges::replace(host, '/', '_');
  File draft;
  // A pid stays the same across exec, and containers reuse pids.
  for (int number = 0; !draft.is_open(); ++number) {
    path_ = folder / (host + "-" + std::to_string(process.pid()) + "-" + std::to_string(number));
    path_ += kExtension;
    const bool is_taken = access(path_.c_str(), F_OK) == 0;
    draft = is_taken ? File() : create_draft(path_, 0666);
    if (!is_taken && !draft.is_open() && errno != EEXIST) {
      fail_to_write(folder, std::strerror(errno));
    }
    // Creating the draft reserves the name, unless a trace has just got it.
    if (draft.is_open() && access(path_.c_str(), F_OK) == 0) {
      draft = File();
      unlink(draft_path_of(path_).c_str());
    }
  }
  remove_live();
  publish(std::move(draft), [&](const File& file) { append_to(file, start); });
}

Output::Output(File file, std::string_view start) : file_(std::move(file)) { append(start); }

void Output::append_to(const File& file, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) {
      fail_to_write(path_, std::strerror(errno));
    }
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Output::keep_only(std::span<const ByteRange> ranges) {
  struct stat own{};
  // Its name may be another trace's by now.
  if (!has_name(file_, path_) || fstat(file_.get(), &own) != 0) {
    fail_to_write(path_, "it was moved or deleted");
  }
  File draft = create_draft(path_, own.st_mode & ACCESSPERMS);
  if (!draft.is_open()) {
    fail_to_write(draft_path_of(path_), std::strerror(errno));
  }
  publish(std::move(draft), [&](const File& copy) {
    std::string buffer(size_t{1} << 20, '\0');
    for (auto [offset, left] : ranges) {
      while (left != 0) {
        const ssize_t count = pread(file_.get(), buffer.data(), std::min(left, buffer.size()),
                                    static_cast<off_t>(offset));
        if (count <= 0) {
          fail_to_write(path_, count < 0 ? std::strerror(errno) : "it was cut");
        }
        append_to(copy, {buffer.data(), static_cast<size_t>(count)});
        offset += count;
        left -= count;
      }
    }
    remove_live();  // its offsets are those of the old file
  });
}

void Output::replace_live(std::string_view bytes) const {
  const std::filesystem::path live = live_path_of(path_);
  const std::string draft = live.string() + ".new";
  const File file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      rename(draft.c_str(), live.c_str()) != 0) {
    unlink(draft.c_str());
  }
}

void Output::remove_live() const {
  if (!path_.empty()) {
    unlink(live_path_of(path_).c_str());
  }
}

}  // namespace vramtap::trace
