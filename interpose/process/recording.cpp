#include "interpose/process/recording.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "interpose/process/clock.h"
#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/process/spawn.h"
#include "interpose/process/system.h"
#include "proto/ring/switch.h"

namespace vramtap::interpose {
namespace {

constexpr uint32_t kWriterTimeoutMs = 1000;
constexpr uint64_t kStartLimitNs = 5000 * ring::kMillisecond;
constexpr uint64_t kFewestSlots = 1024;
constexpr std::string_view kUntracedSuffix = ". The job goes on untraced";

constinit PerProcess<Recording> recording;

struct ThreadIdentity {
  int pid;  // the process in which `id` was asked for
  uint32_t id;
};
constinit thread_local ThreadIdentity identity{};
constinit thread_local ThreadClock thread_clock{};

// A memfd is a file: growing it past the job's file size limit would raise SIGXFSZ.
uint64_t slots_within_file_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  system_call(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  uint64_t slots = ring::kDefaultSlots;
  while (slots >= kFewestSlots && ring::bytes_for_ring(slots) > limit.rlim_cur) {
    slots /= 2;
  }
  return slots >= kFewestSlots ? slots : 0;
}

// Returns the address or the negated error.
long map_ring(const Descriptor& file, uint64_t slots) {
  if (!file.is_open() || slots == 0) {
    return file.is_open() ? -EFBIG : file.number();
  }
  const size_t bytes = ring::bytes_for_ring(slots);
  if (const long error = system_call(SYS_ftruncate, file.number(), bytes); error < 0) {
    return error;
  }
  const long address =
      system_call(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (address >= 0) {
    system_call(SYS_madvise, address, bytes, MADV_DONTFORK);
  }
  return address;
}

// If the dynamic loader cannot start the collector, nothing is written to the ring, so its process
// is checked. Returns false if that cannot be known.
bool has_ended(long pid) {
  constexpr long kPidfdOpen = 434;  // Linux 5.3; older headers lack the name
  const Descriptor process(pid > 0 ? system_call(kPidfdOpen, pid, 0) : -EINVAL);
  pollfd ended{.fd = static_cast<int>(process.number()), .events = POLLIN};
  return process.is_open() ? system_call(SYS_poll, &ended, 1, 0) > 0 : process.number() == -ESRCH;
}

bool wait_until_started(ring::Header& header, long collector) {
  const uint64_t deadline = ring::now_ns() + kStartLimitNs;
  bool has_died = false;
  while (header.collector == ring::CollectorState::kStarting && !has_died &&
         ring::now_ns() < deadline) {
    ring::wait_while(header.collector, ring::CollectorState::kStarting, 100 * ring::kMillisecond);
    has_died = header.collector == ring::CollectorState::kStarting && has_ended(collector);
  }
  // Only one side can move the state on from kStarting, so a collector that starts late does not
  // record half a run.
  auto state = ring::CollectorState::kStarting;
  if (header.collector.compare_exchange_strong(state, ring::CollectorState::kFinished)) {
    warn({has_died ? "the collector ended as it started" : "the collector did not start within 5 s",
          kUntracedSuffix,
          has_died ? "; check its limits with ulimit -a, or run vramtap doctor." : "."});
  }
  // A collector that refused has printed the reason.
  return state == ring::CollectorState::kRunning;
}

}  // namespace

Recording* Recording::current() {
  Recording* found = recording.peek();
  return found != nullptr && found->state_.load(std::memory_order_acquire) == State::kRunning
             ? found
             : nullptr;
}

Recording* Recording::start() {
  if (Recording* running = current()) {
    return running;
  }
  Recording* mine = recording.get();
  if (mine == nullptr) {
    return nullptr;
  }
  State expected = State::kNotStarted;
  if (mine->state_.compare_exchange_strong(expected, State::kStarting)) {
    mine->state_ = mine->launch() ? State::kRunning : State::kOff;
  }
  while (mine->state_ == State::kStarting) {
    sleep_briefly();
  }
  return current();
}

bool Recording::launch() {
  const Settings& given = settings();
  if (given.stacks_misspelt) {
    warn({"VRAMTAP_STACKS must be all, python or none. Using all."});
  }
  if (given.limit_error != nullptr) {
    warn({"VRAMTAP_LIMIT is not a size: ", given.limit_error, " The job goes on with no limit."});
  }
  if (given.spill_misspelt) {
    warn({"VRAMTAP_SPILL", kSwitchWords});
  }
  if (given.retainers_misspelt) {
    warn({"VRAMTAP_RETAINERS", kSwitchWords});
  }
  if (given.uses_misspelt) {
    warn({"VRAMTAP_USES", kSwitchWords});
  }
  if (given.spills) {
    warn(
        {"--spill is on: what does not fit goes to pinned host memory, where it is slow. It cannot "
         "serve cudaMallocAsync, graph nodes or CUDA arrays, and other processes cannot share "
         "it."});
  }
  pid_ = static_cast<int>(system_call(SYS_getpid));
  const uint64_t now = ring::now_ns();
  Text<sizeof header_->name> name;
  (name << "vramtap-ring-").number(now);
  const Descriptor file(system_call(SYS_memfd_create, name.c_str(), MFD_CLOEXEC));
  const uint64_t slots = slots_within_file_limit();
  const long address = map_ring(file, slots);
  if (address < 0) {
    warn({"cannot make the ring in shared memory: ", describe_error(address), kUntracedSuffix,
          "; check its limits with ulimit -a."});
    return false;
  }

  header_ = reinterpret_cast<ring::Header*>(address);
  header_->magic = ring::kMagic;
  header_->slot_count = slot_count_ = slots;
  header_->start_ns = pid_ == given.pid ? given.start_ns : now;
  header_->job_address = address;
  header_->pid = pid_;
  header_->parent = static_cast<int32_t>(system_call(SYS_getppid));
  header_->writer_timeout_ms = kWriterTimeoutMs;
  header_->wants_uses = given.watches_uses ? 1 : 0;
  header_->has_limit = given.limit != 0;
  header_->stderr_is_own_pipe = stderr_is_usable() && stderr_is_own_pipe();
  std::memcpy(header_->name, name.c_str(), sizeof header_->name);

  Path program = given.private_folder;
  program << "/vramtap-collector";
  const long collector = spawn_collector(program.c_str(), given.run_folder.c_str(), file.number());
  if (collector < 0) {
    warn({"cannot start ", program.view(), ": ", describe_error(collector), kUntracedSuffix,
          collector == -ENOTSUP
              ? "; under valgrind it may not be pid 1 or a subreaper."
              : "; keep libvramtap.so and the vramtap folder beside it together."});
  }
  if (collector < 0 || !wait_until_started(*header_, collector)) {
    unmap_pages(header_, ring::bytes_for_ring(slots));
    return false;
  }
  return true;
}

uint32_t Recording::thread_id() const {
  if (identity.pid != pid_) {
    identity = {pid_, static_cast<uint32_t>(system_call(SYS_gettid))};
  }
  return identity.id;
}

void Recording::push(const Event& event) {
  const bool is_frequent = event.kind == Kind::kBlockAllocate || event.kind == Kind::kBlockFree ||
                           event.kind == Kind::kArguments;
  ring::Writer(*header_, slot_count_)
      .push(event, is_frequent ? thread_clock.now_ns() : ring::now_ns(), thread_id());
  if (header_->wants_uses.load(std::memory_order_relaxed) != 0 &&
      skips_launches.load(std::memory_order_relaxed)) {
    skips_launches = false;
  }
  if (event.kind == Kind::kPoolFailure || event.kind == Kind::kDriverFailure) {
    ring::ring_doorbell(*header_);  // the job, and the collector with it, may be killed next
  }
}

uint32_t Recording::define(ring::Definition type, std::initializer_list<ring::Bytes> parts) {
  const uint32_t id = last_id_.fetch_add(1, std::memory_order_relaxed) + 1;
  return define_as(type, id, parts) ? id : 0;
}

bool Recording::define_as(ring::Definition type, uint32_t id,
                          std::initializer_list<ring::Bytes> parts) {
  return ring::Writer(*header_).define(type, id, parts);
}

void Recording::define_pool(PoolId pool, std::string_view name, ring::PoolHead head) {
  const auto id = static_cast<uint8_t>(pool);
  if (!pools_defined_[id].load(std::memory_order_acquire) &&
      define_as(ring::Definition::kPool, id, {ring::bytes_of(head), text_bytes(name)})) {
    pools_defined_[id].store(true, std::memory_order_release);
  }
}

void Recording::note(std::string_view sentence) {
  for (std::atomic<const char*>& given : notes_given_) {
    const char* seen = nullptr;
    if (given.compare_exchange_strong(seen, sentence.data())) {
      define(ring::Definition::kNote, {text_bytes(sentence)});
      return;
    }
    if (seen == sentence.data()) {
      return;
    }
  }
}

}  // namespace vramtap::interpose
