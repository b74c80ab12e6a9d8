#include "interpose/pools/pytorch_settings.h"

#include <mutex>

#include "interpose/loader/exports.h"
#include "interpose/pools/cxx_abi.h"
#include "interpose/pools/pytorch_rejections.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "proto/ring/text.h"

// CUDAAllocatorConfig::parseArgs(const char*), from 2.2.
#define PARSE_CHARACTERS "_ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig9parseArgsEPKc"
// The same with a std::optional<std::string>, in 2.8 and 2.9.
#define PARSE_OPTIONAL                                                                       \
  "_ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig9parseArgsERKSt8optionalINSt7__cx" \
  "x1112basic_stringIcSt11char_traitsIcESaIcEEEE"
// AcceleratorAllocatorConfig::parseArgs(const std::string&), the one that counts from 2.10 to 2.16.
#define PARSE_STRING                                                                          \
  "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig9parseArgsERKNSt7__cxx1112basic_stri" \
  "ngIcSt11char_traitsIcESaIcEEE"

namespace vramtap::interpose {

struct OptionalString {
  CxxString string;
  bool has_value;
};

[[gnu::visibility("default")]] void parse_characters(void* config,
                                                     const char* text) asm(PARSE_CHARACTERS);
[[gnu::visibility("default")]] void parse_optional(void* config,
                                                   const OptionalString& text) asm(PARSE_OPTIONAL);
[[gnu::visibility("default")]] void parse_string(void* config,
                                                 const CxxString& text) asm(PARSE_STRING);

namespace {

constinit Original original_parse_characters(PARSE_CHARACTERS);
constinit Original original_parse_optional(PARSE_OPTIONAL);
constinit Original original_parse_string(PARSE_STRING);

// The first settings are parsed before the job has a context, and so before there is a ring. They
// wait here.
struct {
  bool is_publishing;
  Text<16384> waiting;  // each ends with a zero
} constinit parsed{};
constinit PerProcess<SpinLock> parsed_lock;  // a forked child must find it unlocked
constinit std::atomic<bool> may_reject = false;

void publish_settings(Recording& recording, std::string_view text) {
  recording.push(
      {.extra = text.empty() ? 0
                             : recording.define(ring::Definition::kAllocatorSettings,
                                                {text_bytes(text.substr(0, ring::kMaxNameBytes))}),
       .kind = Kind::kPoolSettings,
       .pool = PoolId::kPytorch});
}

void note_settings(std::string_view text) {
  const KeepErrno keep;
  if (text.find("throw_on_cudamalloc_oom") != std::string_view::npos) {
    may_reject = true;
    watch_for_rejections();
  }
  SpinLock* lock = parsed_lock.get();
  if (lock == nullptr) {
    return;
  }
  const std::lock_guard hold(*lock);
  if (!parsed.is_publishing) {
    parsed.waiting << text << '\0';
  } else if (Recording* recording = Recording::current()) {
    publish_settings(*recording, text);
  }
}

}  // namespace

// The original throws for a text that it refuses, so such a text is not recorded.
void parse_characters(void* config, const char* text) {
  if (auto* original = original_parse_characters.get<decltype(parse_characters)>()) {
    original(config, text);
  }
  note_settings(text != nullptr ? text : "");
}

void parse_optional(void* config, const OptionalString& text) {
  if (auto* original = original_parse_optional.get<decltype(parse_optional)>()) {
    original(config, text);
  }
  note_settings(text.has_value ? text.string.view() : "");
}

void parse_string(void* config, const CxxString& text) {
  if (auto* original = original_parse_string.get<decltype(parse_string)>()) {
    original(config, text);
  }
  // 2.9 has both functions, and its CUDA allocator follows only the other one.
  if (original_parse_optional.get() == nullptr) {
    note_settings(text.view());
  }
}

void start_publishing_settings(Recording& recording) {
  SpinLock* lock = parsed_lock.get();
  if (lock == nullptr) {
    return;
  }
  const std::lock_guard hold(*lock);
  parsed.is_publishing = true;
  std::string_view texts = parsed.waiting.view();
  for (size_t end = 0; (end = texts.find('\0')) != std::string_view::npos;) {
    publish_settings(recording, {texts.data(), end});
    texts.remove_prefix(end + 1);
  }
}

bool allocator_may_reject() { return may_reject; }

}  // namespace vramtap::interpose
