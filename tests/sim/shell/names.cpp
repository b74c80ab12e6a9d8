#include "shell/names.h"

#include <pthread.h>

#include <map>
#include <mutex>

#include "shell/io.h"

namespace shell {
namespace {

constinit std::mutex names_lock;

std::map<std::string, NamedValue>& names() {
  // Never destroyed: other threads and exit handlers run commands during exit.
  static auto* const table = new std::map<std::string, NamedValue>;
  return *table;
}

[[gnu::constructor]] void prepare_for_fork() {
  const auto unlock = [] { names_lock.unlock(); };
  pthread_atfork([] { names_lock.lock(); }, unlock, unlock);
}

}  // namespace

void remember(const std::string& name, NamedValue named) {
  const std::lock_guard guard(names_lock);
  names()[name] = named;
}

NamedValue value_named(const std::string& name) {
  const std::lock_guard guard(names_lock);
  const auto entry = names().find(name);
  if (entry == names().end()) {
    fail("unknown name: " + name);
  }
  return entry->second;
}

}  // namespace shell
