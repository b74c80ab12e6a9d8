#include "collector/symbols/resolver.h"

#include <map>
#include <utility>

#include "collector/symbols/source_lines.h"

namespace vramtap::collector {

void Resolver::ask(Request request) {
  const std::lock_guard hold(mutex_);
  requests_.push_back(std::move(request));
  changed_.notify_all();
}

std::vector<Resolver::Result> Resolver::take_results() {
  const std::lock_guard hold(mutex_);
  return std::exchange(results_, {});
}

bool Resolver::wait(std::chrono::milliseconds limit) {
  std::unique_lock hold(mutex_);
  return changed_.wait_for(hold, limit, [&] { return requests_.empty(); });
}

void Resolver::work(const std::stop_token& stop) {
  std::map<std::pair<std::string, std::string>, ElfFile> files;
  SourceLines lines;
  Packages packages;
  std::unique_lock hold(mutex_);
  while (changed_.wait(hold, stop, [&] { return !requests_.empty(); }) && !stop.stop_requested()) {
    const Request request = requests_.front();
    hold.unlock();
    Result result{request, {request.python}};
    if (request.module != nullptr) {
      const auto& [path, build_id] = *request.module;
      const ElfFile& file = files.try_emplace({path, build_id}, path, build_id).first->second;
      result.frames = file.resolve(request.address);
    }
    for (SourceFrame& frame : result.frames) {
      frame.digest = lines.digest(frame.file, frame.line);
    }
    result.package =
        packages.discover(request.module != nullptr ? request.module->path : request.python.file);
    hold.lock();
    results_.push_back(std::move(result));
    requests_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace vramtap::collector
