#include "interpose/null_device/guard/rules.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

namespace vramtap::guard {

struct Rules::Request {
  const Tracee& tracee;
  const SystemCall& call;

  [[nodiscard]] int flags() const {
    return call.flags == kAbsent ? 0 : static_cast<int>(tracee.argument(call.flags));
  }
  [[nodiscard]] bool only_reads() const {
    return call.action == Action::kLook ||
           (call.action == Action::kOpen &&
            (flags() & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY);
  }
  [[nodiscard]] Symlink symlink() const {
    return (flags() & AT_SYMLINK_NOFOLLOW) != 0 ? Symlink::kStop : call.symlink;
  }
  [[nodiscard]] int descriptor(PathArgument argument) const {
    return argument.descriptor == kAbsent ? AT_FDCWD
                                          : static_cast<int>(tracee.argument(argument.descriptor));
  }
  [[nodiscard]] bool is_about_descriptor() const {
    return call.file.path == kAbsent ||
           (call.file.descriptor != kAbsent && tracee.argument(call.file.path) == 0) ||
           ((flags() & AT_EMPTY_PATH) != 0 &&
            tracee.read_path(tracee.argument(call.file.path)).empty());
  }
};

// A path argument, and what it leads to.
struct Rules::Target : Resolved {
  int position;
  std::string spelling;

  [[nodiscard]] Decision run_at(const std::string& where) const {
    if (!is_redirected && where == path) {
      return {};
    }
    return {.texts = {{position, spelling.ends_with('/') ? where + "/" : where}}};
  }
  void must_exist() const {
    if (!exists()) {
      fail(error);
    }
  }
  void must_be_free() const {
    if (!is_reached || error != ENOENT) {
      fail(exists() ? EEXIST : error);
    }
  }
  void must_have_name() const {
    const std::string slashed = "/" + spelling.substr(0, spelling.find_last_not_of('/') + 1);
    if (path == "/" || slashed.ends_with("/.") || slashed.ends_with("/..")) {
      fail(EINVAL);
    }
  }
};

namespace {

Decision both(Decision first, Decision second) {
  first.texts.merge(second.texts);
  return first;
}

// Python's compiled modules are really written, or every dry run would compile them again.
// It writes NAME.pyc.NUMBER, and renames that.
bool is_bytecode(const Place& place) {
  return place.real == place.path && parent_of(place.path).ends_with("/__pycache__") &&
         place.path.find(".pyc", place.path.rfind('/')) != std::string::npos;
}

bool is_bytecode_folder(const Place& place) {
  return place.real == place.path && place.path.ends_with("/__pycache__");
}

}  // namespace

Decision Rules::decide(const Tracee& tracee) {
  const auto number = static_cast<unsigned>(tracee.registers.orig_rax);
  const SystemCall* call = std::ranges::find(kSystemCalls, number, &SystemCall::number);
  if (call == std::end(kSystemCalls)) {
    return {.result = -ENOSYS};  // a filter of the job's own has asked for a tracer
  }
  const Request request = {tracee, *call};
  const auto target = [&] { return find(request, request.call.file, request.symlink()); };
  switch (request.call.action) {
    case Action::kLook:
      return look(target());
    case Action::kChangeFolder: {
      // The real folder serves as well as its mirror, and /proc then shows the right name.
      const Target folder = target();
      return folder.exists() && folder.real == folder.path ? folder.run_at(folder.real)
                                                           : look(folder);
    }
    case Action::kTellFolder:
      return tell_folder(request.tracee);
    case Action::kOpen:
      return open(request, request.flags());
    case Action::kOpenEmpty:
      return open(request, O_WRONLY | O_CREAT | O_TRUNC);
    case Action::kTruncate: {
      const Target file = target();
      return file.run_at(prepare_write(file, request.tracee.argument(1)));
    }
    case Action::kCreate: {
      const Target file = target();
      return file.run_at(prepare_new(file));
    }
    case Action::kUnlink:
      return remove(target(), request.flags());
    case Action::kRemoveFolder:
      return remove(target(), AT_REMOVEDIR);
    case Action::kRename:
      return rename(request);
    case Action::kLink:
      return link(request);
    case Action::kSetAttribute:
    case Action::kSetTimes:
      return set_attribute(request);
    case Action::kBind:
    case Action::kConnect:
      return use_socket(request);
  }
  fail(ENOSYS);
}

Rules::Target Rules::find(const Request& request, PathArgument argument, Symlink last) const {
  const Tracee& tracee = request.tracee;
  return find(request, argument, tracee.read_path(tracee.argument(argument.path)), last);
}

Rules::Target Rules::find(const Request& request, PathArgument argument, std::string spelling,
                          Symlink last) const {
  const Action action = request.call.action;
  const bool takes_name =
      action == Action::kUnlink || action == Action::kRemoveFolder || action == Action::kRename;
  if (spelling.ends_with('/') && !takes_name) {
    last = Symlink::kFollow;
  }
  Resolved found = resolve(overlay_, request.tracee.id, request.descriptor(argument), spelling,
                           last, request.only_reads() ? &folder_cache_ : nullptr);
  // Through the scratch folder, `rm -r $TMPDIR` would reach every kept path.
  if (found.path == overlay_.scratch() && action != Action::kLook) {
    fail(EACCES);
  }
  return {std::move(found), argument.path, std::move(spelling)};
}

bool Rules::prepare_if_kept(const Place& place) {
  if (!kept_.contains(place.path)) {
    return false;
  }
  if (!place.exists()) {
    overlay_.make_real(parent_of(place.path));
    kept_.note_created(place.path);
  } else if (!kept_.may_change(place.path)) {
    fail(EACCES);
  }
  return true;
}

std::string Rules::prepare_new(const Target& target) {
  target.must_be_free();
  const bool is_real = prepare_if_kept(target) || is_bytecode(target) || is_bytecode_folder(target);
  return is_real ? target.path : overlay_.prepare_new(target);
}

std::string Rules::prepare_write(const Target& file, uint64_t bytes_to_keep) {
  file.must_exist();
  const auto is_output = [&](const struct stat& output) {
    return is_same_file(output, file.status);
  };
  if (!file.is_file() || file.is_own() || std::ranges::any_of(outputs_, is_output) ||
      prepare_if_kept(file)) {
    return file.location;
  }
  checked(access(file.real.c_str(), W_OK));
  return overlay_.copy(file, bytes_to_keep);
}

Decision Rules::look(const Target& target) {
  if (!target.exists()) {
    return target.is_redirected ? Decision{.result = -target.error} : Decision{};
  }
  // A descriptor of the real folder would tell its old path, which leads nowhere now.
  const bool has_moved = target.is_folder() && target.real != target.path;
  return target.run_at(has_moved ? overlay_.mirror(target) : target.location);
}

Decision Rules::open(const Request& request, int flags) {
  flags &= (flags & O_PATH) != 0 ? O_PATH | O_NOFOLLOW : ~0;
  const bool creates = (flags & O_CREAT) != 0;
  const bool must_be_new = creates && (flags & O_EXCL) != 0;
  const bool follows = (flags & O_NOFOLLOW) == 0 && !must_be_new;
  const Target file = find(request, request.call.file, follows ? Symlink::kFollow : Symlink::kStop);
  if (must_be_new || (creates && !file.exists())) {
    return file.run_at(prepare_new(file));
  }
  if (file.is_folder()) {
    return open_folder(file, flags);
  }
  if ((flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY) {
    return file.run_at(prepare_write(file, (flags & O_TRUNC) != 0 ? 0 : UINT64_MAX));
  }
  return look(file);
}

Decision Rules::open_folder(const Target& folder, int flags) {
  if ((flags & O_TMPFILE) == O_TMPFILE && !kept_.contains(folder.path)) {
    checked(access(folder.location.c_str(), W_OK | X_OK));
    return folder.run_at(overlay_.mirror(folder));
  }
  // `rm -r` climbs back through "..", and gives up unless it finds the inode that it left.
  const bool is_walk = (flags & O_NOFOLLOW) != 0 && folder.real == folder.path;
  if (is_walk && folder.spelling == ".." && walked_real_folders_.contains(folder.path)) {
    return folder.run_at(folder.path);
  }
  if (!folder.is_in_scratch() && folder.real == folder.path) {
    if (is_walk) {
      walked_real_folders_.insert(folder.path);
    }
    return look(folder);
  }
  walked_real_folders_.erase(folder.path);
  const std::string location = overlay_.mirror(folder);
  if ((flags & O_PATH) == 0) {
    overlay_.fill(folder);
  }
  return folder.run_at(location);
}

Decision Rules::remove(const Target& target, int flags) {
  target.must_exist();
  target.must_have_name();
  if (prepare_if_kept(target)) {
    return target.run_at(target.path);
  }
  overlay_.remove(target, flags);
  return {.result = 0};
}

Decision Rules::rename(const Request& request) {
  const Target from = find(request, request.call.file, Symlink::kStop);
  const Target to = find(request, request.call.new_name, Symlink::kStop);
  from.must_exist();
  if (!to.exists()) {
    to.must_be_free();
  }
  from.must_have_name();
  to.must_have_name();
  constexpr int kNoReplace = 1;  // RENAME_NOREPLACE
  if ((request.flags() & ~kNoReplace) != 0) {
    fail(EINVAL);  // as on a file system that cannot exchange two names
  }
  if (request.flags() == kNoReplace && to.exists()) {
    fail(EEXIST);
  }
  const bool crosses = kept_.contains(from.path) != kept_.contains(to.path);
  if (crosses && !from.is_file()) {
    fail(EXDEV);  // mv and shutil.move() then copy
  }
  const bool is_from_kept = prepare_if_kept(from);
  const bool is_to_kept = prepare_if_kept(to);
  if ((is_from_kept && is_to_kept) ||
      (from.is_file() && is_bytecode(from) && is_bytecode(to) && !from.path.ends_with(".pyc"))) {
    return both(from.run_at(from.path), to.run_at(to.path));
  }
  if (crosses) {
    overlay_.move_across(from, to);
  } else {
    overlay_.rename(from, to);
  }
  return {.result = 0};
}

Decision Rules::link(const Request& request) {
  const PathArgument source = request.call.file;
  const bool follows = (request.flags() & AT_SYMLINK_FOLLOW) != 0;
  const Target from =
      request.is_about_descriptor()
          ? find(request, source, descriptor_link(request.tracee.id, request.descriptor(source)),
                 Symlink::kFollow)
          : find(request, source, follows ? Symlink::kFollow : Symlink::kStop);
  const Target to = find(request, request.call.new_name, Symlink::kStop);
  from.must_exist();
  to.must_be_free();
  // A second name for a real file would be a way to write to it.
  const bool needs_copy = !from.is_own() && !prepare_if_kept(from);
  if (needs_copy && !from.is_file()) {
    fail(EPERM);
  }
  const Decision first = from.run_at(needs_copy ? overlay_.copy(from) : from.location);
  return both(first, to.run_at(prepare_new(to)));
}

Decision Rules::set_attribute(const Request& request) {
  if (request.is_about_descriptor()) {
    const std::string link =
        descriptor_link(request.tracee.id, request.descriptor(request.call.file));
    const std::string location = link_target(link);
    struct stat status{};
    if (stat(link.c_str(), &status) != 0) {
      fail(EBADF);
    }
    const bool may_run = !location.starts_with('/') || status.st_nlink == 0 ||
                         is_within(location, overlay_.root()) || kept_.may_change(location);
    return may_run ? Decision{} : Decision{.result = 0};
  }
  const Target target = find(request, request.call.file, request.symlink());
  target.must_exist();
  if (target.is_own() || prepare_if_kept(target)) {
    return target.run_at(target.location);
  }
  const bool may_touch =
      request.call.action == Action::kSetTimes && access(target.real.c_str(), W_OK) == 0;
  if (geteuid() != 0 && geteuid() != target.status.st_uid && !may_touch) {
    fail(EPERM);
  }
  if (target.is_folder()) {
    const std::string location = overlay_.mirror(target);
    overlay_.fill(target);  // its new mode may not allow that later
    return target.run_at(location);
  }
  const bool is_worth_copying =
      target.is_file() && std::cmp_less_equal(target.status.st_size, kLargestCopy);
  return is_worth_copying ? target.run_at(overlay_.copy(target)) : Decision{.result = 0};
}

Decision Rules::use_socket(const Request& request) {
  constexpr size_t kHeader = offsetof(sockaddr_un, sun_path);
  const auto size = static_cast<socklen_t>(request.tracee.argument(2));
  if (size <= kHeader || size > sizeof(sockaddr_un)) {
    return {};
  }
  const std::string address = request.tracee.read(request.tracee.argument(1), size);
  sa_family_t family = 0;
  std::memcpy(&family, address.data(), sizeof family);
  if (family != AF_UNIX || address[kHeader] == '\0') {
    return {};
  }
  const Target socket = find(request, request.call.file, &address[kHeader], request.call.symlink);
  const bool binds = request.call.action == Action::kBind;
  if (binds && socket.exists()) {
    fail(EADDRINUSE);
  }
  Decision decision = binds ? socket.run_at(prepare_new(socket)) : look(socket);
  for (auto& [position, location] : decision.texts) {
    if (location.size() >= sizeof(sockaddr_un::sun_path)) {
      // The descriptor stays open, because getsockname() hands this name to the job.
      const std::string folder(parent_of(location));
      struct stat status{};
      checked(stat(folder.c_str(), &status));
      if (!socket_folders_.contains(status.st_ino)) {
        socket_folders_.emplace(status.st_ino, ::open(folder.c_str(), O_PATH));
      }
      location.replace(0, folder.size(),
                       descriptor_link(getpid(), socket_folders_.at(status.st_ino).number()));
    }
    location.insert(0, address, 0, kHeader);
    decision.numbers[2] = location.size();
  }
  return decision;
}

Decision Rules::tell_folder(const Tracee& tracee) const {
  const std::string location = link_target(descriptor_link(tracee.id, AT_FDCWD));
  if (!is_within(location, overlay_.root()) || !status_of(location)) {
    return {};
  }
  const std::string path = overlay_.path_of(location) + '\0';
  if (path.size() > tracee.argument(1)) {
    fail(ERANGE);
  }
  tracee.write(tracee.argument(0), path);
  return {.result = path.size()};
}

}  // namespace vramtap::guard
