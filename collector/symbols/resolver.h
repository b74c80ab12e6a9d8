// Resolves locations to names and source lines on its own thread, so that draining the ring never
// waits for a file.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "collector/symbols/elf_file.h"
#include "collector/symbols/packages.h"

namespace vramtap::collector {

struct ModuleFile {
  std::string path;
  std::string build_id;
};

class Resolver {
 public:
  struct Request {
    uint32_t location;
    std::shared_ptr<const ModuleFile> module;  // null for a line of Python
    uint64_t address;
    SourceFrame python;
  };
  struct Result {
    Request request;
    std::vector<SourceFrame> frames;
    std::optional<Package> package;
  };

  void ask(Request request);
  std::vector<Result> take_results();

  // Waits until every request is resolved. Returns false if `limit` passes first.
  bool wait(std::chrono::milliseconds limit);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Request> requests_;  // the first one stays until it is answered
  std::vector<Result> results_;
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

}  // namespace vramtap::collector
