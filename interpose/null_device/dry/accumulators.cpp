#include "interpose/null_device/dry/accumulators.h"

#include <array>

#include "interpose/null_device/runtime/values.h"

namespace null_device {
namespace {

struct Cleared {
  const void* address;
  size_t bytes;  // 0 in an unused entry
  int depth;     // of the code that asked for it
};

thread_local int operator_depth = 0;
thread_local std::array<Cleared, 8> lately_cleared;
thread_local size_t clearings = 0;

}  // namespace

InOperator::InOperator() { ++operator_depth; }

InOperator::~InOperator() {
  --operator_depth;
  for (Cleared& cleared : lately_cleared) {
    cleared.bytes = cleared.depth > operator_depth ? 0 : cleared.bytes;
  }
}

void on_cleared(const void* address, size_t bytes) {
  lately_cleared.at(clearings++ % lately_cleared.size()) = {address, bytes, operator_depth - 1};
}

void on_launch() {
  for (Cleared& cleared : lately_cleared) {
    if (cleared.bytes != 0 && cleared.depth == operator_depth) {
      doubt_values(cleared.address, cleared.bytes);
      cleared.bytes = 0;
    }
  }
}

}  // namespace null_device
