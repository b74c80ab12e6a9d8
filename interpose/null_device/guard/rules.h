// Decides what becomes of each system call: it runs, runs on other paths, or is answered here.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "interpose/null_device/guard/files.h"
#include "interpose/null_device/guard/kept_paths.h"
#include "interpose/null_device/guard/overlay.h"
#include "interpose/null_device/guard/resolve.h"
#include "interpose/null_device/guard/tracee.h"

namespace vramtap::guard {

struct Decision {
  std::optional<long> result;        // if set, the call does not run
  std::map<int, std::string> texts;  // by position: what arguments are to point to instead
  std::map<int, uint64_t> numbers;   // by position: what arguments are to be instead
};

class Rules {
 public:
  // `outputs` are the files behind the inherited stdout and stderr.
  Rules(Overlay& overlay, KeptPaths& kept, std::vector<struct stat> outputs)
      : overlay_(overlay), kept_(kept), outputs_(std::move(outputs)) {}

  // Throws the error with which the call is to fail.
  Decision decide(const Tracee& tracee);

 private:
  struct Request;
  struct Target;

  [[nodiscard]] Target find(const Request& request, PathArgument argument, Symlink last) const;
  [[nodiscard]] Target find(const Request& request, PathArgument argument, std::string spelling,
                            Symlink last) const;

  Decision look(const Target& target);
  Decision open(const Request& request, int flags);
  Decision open_folder(const Target& folder, int flags);
  Decision remove(const Target& target, int flags);
  Decision rename(const Request& request);
  Decision link(const Request& request);
  Decision set_attribute(const Request& request);
  Decision use_socket(const Request& request);
  [[nodiscard]] Decision tell_folder(const Tracee& tracee) const;

  // These return the location at which the job's call is to run.
  std::string prepare_new(const Target& target);
  std::string prepare_write(const Target& file, uint64_t bytes_to_keep);

  // True if the change is to be real. Throws for a download that was there before the run.
  bool prepare_if_kept(const Place& place);

  Overlay& overlay_;
  KeptPaths& kept_;
  std::vector<struct stat> outputs_;
  mutable FolderCache folder_cache_;
  std::set<std::string> walked_real_folders_;
  std::map<ino_t, OpenFile> socket_folders_;
};

}  // namespace vramtap::guard
