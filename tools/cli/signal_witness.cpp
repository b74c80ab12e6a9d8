#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <cstring>

#include "tools/cli/signals.h"

namespace vramtap::tools::cli {
namespace {

char** own_arguments = nullptr;

[[gnu::constructor]] void keep_arguments(int /*count*/, char** arguments) {
  own_arguments = arguments;
}

[[noreturn]] void answer_questions(int socket) {
  // It hides its name, so that `pkill vramtap` does not look like a signal to the group.
  prctl(PR_SET_NAME, "signal-witness");
  for (char** word = own_arguments; word != nullptr && *word != nullptr; ++word) {
    std::memset(*word, 0, std::strlen(*word));
  }
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (number != socket) {
      close(number);
    }
  }
  for (int number = 0; read(socket, &number, sizeof number) == sizeof number;) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    const timespec patience{0, 20'000'000};
    const bool got = sigtimedwait(&one, nullptr, &patience) == number;
    send(socket, &got, sizeof got, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

SignalWitness::SignalWitness() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
    socket_ = File(ends[0]);
    const File far_end(ends[1]);
    if (fork() == 0) {
      close(ends[0]);
      answer_questions(ends[1]);
    }
  }
}

bool SignalWitness::also_got(int signal) const {
  bool got = false;
  pollfd answer{.fd = socket_.get(), .events = POLLIN};
  return send(socket_.get(), &signal, sizeof signal, MSG_NOSIGNAL) == sizeof signal &&
         poll(&answer, 1, 2000) == 1 && read(socket_.get(), &got, sizeof got) == sizeof got && got;
}

}  // namespace vramtap::tools::cli
