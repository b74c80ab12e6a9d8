#include "collector/symbols/resolver.h"

#include <map>
#include <utility>

namespace vramtap::collector {

void Resolver::ask(Request request) {
  const std::lock_guard hold(mutex_);
  requests_.push_back(std::move(request));
  changed_.notify_all();
}

std::vector<Resolver::Answer> Resolver::take_answers() {
  const std::lock_guard hold(mutex_);
  return std::exchange(answers_, {});
}

bool Resolver::wait(std::chrono::milliseconds limit) {
  std::unique_lock hold(mutex_);
  return changed_.wait_for(hold, limit, [&] { return requests_.empty(); });
}

void Resolver::work(const std::stop_token& stop) {
  std::map<std::pair<std::string, std::string>, ElfFile> files;
  std::unique_lock hold(mutex_);
  while (changed_.wait(hold, stop, [&] { return !requests_.empty(); }) && !stop.stop_requested()) {
    const Request request = requests_.front();
    hold.unlock();
    const auto& [path, build_id] = *request.module;
    const ElfFile& file = files.try_emplace({path, build_id}, path, build_id).first->second;
    std::vector<SourceFrame> frames = file.resolve(request.address);
    hold.lock();
    answers_.push_back({request, std::move(frames)});
    requests_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace vramtap::collector
