// Writes Python's pickle format, protocol 2, with only the opcodes that PyTorch's viewer knows.
#pragma once

#include <unordered_map>

#include "tools/output/export/formats.h"

namespace vramtap::tools {

class Pickle {
 public:
  explicit Pickle(const Sink& write) : write_(write) {}

  Pickle& begin_dict() { return put("}("); }
  Pickle& end_dict() { return put("u"); }
  Pickle& begin_list() { return put("]"); }
  // After each item of a list.
  Pickle& append() { return put("a"); }
  // Of the two values before.
  Pickle& pair() { return put("\x86"); }
  Pickle& truth(bool value) { return put(value ? "\x88" : "\x89"); }

  Pickle& number(uint64_t value) {
    const size_t bytes = value <= INT32_MAX ? 4 : 8;
    return put(bytes == 4 ? "J" : "\x8a\x08").put_low_bytes(value, bytes);
  }

  // It must be UTF-8.
  Pickle& text(std::string_view value) {
    const auto [known, is_new] = texts_.try_emplace(std::string(value));
    if (!is_new) {
      return recall(known->second);
    }
    known->second = put("X").put_low_bytes(value.size(), 4).put(value).remember();
    return *this;
  }

  // The value before can be written again by the number that this returns.
  uint32_t remember() {
    put("r").put_low_bytes(remembered_, 4);
    return remembered_++;
  }
  Pickle& recall(uint32_t number) {
    return put(number < 256 ? "h" : "j").put_low_bytes(number, number < 256 ? 1 : 4);
  }

  void finish() { write_(bytes_ + "."); }

 private:
  Pickle& put(std::string_view bytes) {
    bytes_ += bytes;
    if (bytes_.size() >= size_t{1} << 16) {
      write_(std::exchange(bytes_, {}));
    }
    return *this;
  }
  Pickle& put_low_bytes(uint64_t value, size_t count) {
    return put({reinterpret_cast<const char*>(&value), count});
  }

  const Sink& write_;
  std::string bytes_ = "\x80\x02";
  std::unordered_map<std::string, uint32_t> texts_;
  uint32_t remembered_ = 0;
};

}  // namespace vramtap::tools
