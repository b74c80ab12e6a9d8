// Every x86-64 system call that takes a path, or changes a file through a read-only descriptor.
#pragma once

#include <sys/syscall.h>

namespace vramtap::guard {

enum class Action {
  kLook,  // changes nothing
  kChangeFolder,
  kTellFolder,
  kOpen,
  kOpenEmpty,  // creat()
  kTruncate,
  kCreate,
  kUnlink,
  kRemoveFolder,
  kRename,
  kLink,
  kSetAttribute,
  kSetTimes,
  kBind,
  kConnect,
};

enum class Symlink { kFollow, kStop };  // at the end of a path, unless the flags say otherwise

constexpr int kAbsent = -1;

// Positions among the call's arguments. Without a path, the descriptor is the file itself.
struct PathArgument {
  int descriptor = kAbsent;
  int path = kAbsent;
};

struct SystemCall {
  unsigned number;
  Action action;
  PathArgument file;
  Symlink symlink = Symlink::kFollow;
  int flags = kAbsent;
  PathArgument new_name = {};
};

constexpr PathArgument kPath = {.path = 0};
constexpr PathArgument kSecondPath = {.path = 1};
constexpr PathArgument kPathAt = {.descriptor = 0, .path = 1};
constexpr PathArgument kSecondPathAt = {.descriptor = 2, .path = 3};
constexpr PathArgument kDescriptor = {.descriptor = 0};

// Numbers above 331 are written out, since the oldest supported headers lack them.
constexpr SystemCall kSystemCalls[] = {
    {SYS_openat, Action::kOpen, kPathAt, Symlink::kFollow, 2},
    {SYS_open, Action::kOpen, kPath, Symlink::kFollow, 1},
    {SYS_creat, Action::kOpenEmpty, kPath},
    {SYS_truncate, Action::kTruncate, kPath},

    {SYS_newfstatat, Action::kLook, kPathAt, Symlink::kFollow, 3},
    {332 /* statx */, Action::kLook, kPathAt, Symlink::kFollow, 2},
    {SYS_stat, Action::kLook, kPath},
    {SYS_lstat, Action::kLook, kPath, Symlink::kStop},
    {SYS_statfs, Action::kLook, kPath},
    {SYS_access, Action::kLook, kPath},
    {SYS_faccessat, Action::kLook, kPathAt},
    {439 /* faccessat2 */, Action::kLook, kPathAt, Symlink::kFollow, 3},
    {SYS_readlink, Action::kLook, kPath, Symlink::kStop},
    {SYS_readlinkat, Action::kLook, kPathAt, Symlink::kStop},
    {SYS_getxattr, Action::kLook, kPath},
    {SYS_lgetxattr, Action::kLook, kPath, Symlink::kStop},
    {SYS_listxattr, Action::kLook, kPath},
    {SYS_llistxattr, Action::kLook, kPath, Symlink::kStop},
    {SYS_inotify_add_watch, Action::kLook, kSecondPath},
    {SYS_execve, Action::kLook, kPath},
    {SYS_execveat, Action::kLook, kPathAt, Symlink::kFollow, 4},
    {SYS_chdir, Action::kChangeFolder, kPath},
    {SYS_getcwd, Action::kTellFolder, {}},

    {SYS_mkdir, Action::kCreate, kPath, Symlink::kStop},
    {SYS_mkdirat, Action::kCreate, kPathAt, Symlink::kStop},
    {SYS_mknod, Action::kCreate, kPath, Symlink::kStop},
    {SYS_mknodat, Action::kCreate, kPathAt, Symlink::kStop},
    {SYS_symlink, Action::kCreate, kSecondPath, Symlink::kStop},
    {SYS_symlinkat, Action::kCreate, {.descriptor = 1, .path = 2}, Symlink::kStop},
    {SYS_link, Action::kLink, kPath, Symlink::kStop, kAbsent, kSecondPath},
    {SYS_linkat, Action::kLink, kPathAt, Symlink::kStop, 4, kSecondPathAt},
    {SYS_unlink, Action::kUnlink, kPath, Symlink::kStop},
    {SYS_unlinkat, Action::kUnlink, kPathAt, Symlink::kStop, 2},
    {SYS_rmdir, Action::kRemoveFolder, kPath, Symlink::kStop},
    {SYS_rename, Action::kRename, kPath, Symlink::kStop, kAbsent, kSecondPath},
    {SYS_renameat, Action::kRename, kPathAt, Symlink::kStop, kAbsent, kSecondPathAt},
    {SYS_renameat2, Action::kRename, kPathAt, Symlink::kStop, 4, kSecondPathAt},

    {SYS_chmod, Action::kSetAttribute, kPath},
    {SYS_fchmod, Action::kSetAttribute, kDescriptor},
    {SYS_fchmodat, Action::kSetAttribute, kPathAt},
    {452 /* fchmodat2 */, Action::kSetAttribute, kPathAt, Symlink::kFollow, 3},
    {SYS_chown, Action::kSetAttribute, kPath},
    {SYS_lchown, Action::kSetAttribute, kPath, Symlink::kStop},
    {SYS_fchown, Action::kSetAttribute, kDescriptor},
    {SYS_fchownat, Action::kSetAttribute, kPathAt, Symlink::kFollow, 4},
    {SYS_setxattr, Action::kSetAttribute, kPath},
    {SYS_lsetxattr, Action::kSetAttribute, kPath, Symlink::kStop},
    {SYS_fsetxattr, Action::kSetAttribute, kDescriptor},
    {SYS_removexattr, Action::kSetAttribute, kPath},
    {SYS_lremovexattr, Action::kSetAttribute, kPath, Symlink::kStop},
    {SYS_fremovexattr, Action::kSetAttribute, kDescriptor},
    {SYS_ioctl, Action::kSetAttribute, kDescriptor},  // the filter picks chattr's requests
    {SYS_utime, Action::kSetTimes, kPath},
    {SYS_utimes, Action::kSetTimes, kPath},
    {SYS_futimesat, Action::kSetTimes, kPathAt},
    {SYS_utimensat, Action::kSetTimes, kPathAt, Symlink::kFollow, 3},

    {SYS_bind, Action::kBind, kSecondPath, Symlink::kStop},
    {SYS_connect, Action::kConnect, kSecondPath},
};

// These reach files unseen by the tracer, or change what a path means. They fail with ENOSYS.
constexpr unsigned kRefusedCalls[] = {
    425,  // io_uring_setup
    437,  // openat2
    428,  // open_tree
    429,  // move_mount
    430,  // fsopen
    433,  // fspick
    442,  // mount_setattr
    SYS_open_by_handle_at,
    SYS_mount,
    SYS_umount2,
    SYS_chroot,
    SYS_pivot_root,
    SYS_setns,
    SYS_acct,
    SYS_swapon,
};

// Any later call fails too, as on Linux 6.12. This also covers x32, whose numbers have bit 30 set.
constexpr unsigned kNewestKnownCall = 462;  // mseal

}  // namespace vramtap::guard
