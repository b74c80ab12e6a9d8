#include "tools/load/snapshot/pickle.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "proto/trace/reader.h"

namespace vramtap::tools {

// The stack machine that Python's pickletools module describes, less all that makes an object.
class PickleParser {
 public:
  using Type = PickleValue::Type;

  explicit PickleParser(PickleData& data)
      : data_(data), file_(open(data.path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!file_.is_open() || fstat(file_.get(), &status) != 0) {
      refuse_to_read();
    }
    size_ = data_.items_left_ = S_ISREG(status.st_mode) ? status.st_size : 0;
    if (size_ > kMaxPickleBytes) {
      data_.refuse(
          fmt::format("is larger than the limit of {} GiB. Record with a smaller "
                      "max_entries, or trace the job with: vramtap run",
                      kMaxPickleBytes >> 30));
    }
  }

  PickleValue parse() {
    for (uint8_t opcode = 0; (opcode = byte()) != '.';) {
      perform(opcode);
    }
    return pop();
  }

 private:
  static constexpr size_t kBufferBytes = size_t{1} << 20;

  void perform(uint8_t opcode) {
    switch (opcode) {
      case 'h':  // BINGET
        return recall(byte());
      case 'j':  // LONG_BINGET
        return recall(number(4));
      case 0x94:  // MEMOIZE
        return remember(memo_.size());
      case 'q':  // BINPUT
        return remember(byte());
      case 'r':  // LONG_BINPUT
        return remember(number(4));

      case 0x88:  // NEWTRUE
      case 0x89:  // NEWFALSE
        return push_integer(opcode == 0x88 ? 1 : 0);
      case 'K':  // BININT1
        return push_integer(byte());
      case 'M':  // BININT2
        return push_integer(static_cast<int64_t>(number(2)));
      case 'J':  // BININT
        return push_long(4);
      case 0x8a:  // LONG1
        return push_long(byte());
      case 0x8c:  // SHORT_BINUNICODE
      case 'U':   // SHORT_BINSTRING
        return push_text(byte());
      case 'X':  // BINUNICODE
      case 'T':  // BINSTRING
        return push_text(number(4));
      case 0x8d:  // BINUNICODE8
        return push_text(number(8));
      case 'N':  // NONE
        return push_other(0);
      case 'G':  // BINFLOAT
        return push_other(8);
      case 'C':  // SHORT_BINBYTES
        return push_other(byte());
      case 'B':   // BINBYTES
      case 0x8b:  // LONG4
        return push_other(number(4));
      case 0x8e:  // BINBYTES8
      case 0x96:  // BYTEARRAY8
        return push_other(number(8));

      case '(':  // MARK
        marks_.push_back(stack_.size());
        return check_depth(marks_.size());
      case ']':   // EMPTY_LIST
      case ')':   // EMPTY_TUPLE
      case 0x8f:  // EMPTY_SET
        return push_container(Type::kList, 0);
      case 0x85:  // TUPLE1
      case 0x86:
      case 0x87:
        return push_container(Type::kList, opcode - 0x84);
      case 'l':   // LIST
      case 't':   // TUPLE
      case 0x91:  // FROZENSET
        return push_container(Type::kList, pop_mark());
      case '}':  // EMPTY_DICT
        return push_container(Type::kDict, 0);
      case 'd':  // DICT
        return push_container(Type::kDict, pop_mark());
      case 'a':  // APPEND
        return extend(Type::kList, 1);
      case 'e':   // APPENDS
      case 0x90:  // ADDITEMS
        return extend(Type::kList, pop_mark());
      case 's':  // SETITEM
        return extend(Type::kDict, 2);
      case 'u':  // SETITEMS
        return extend(Type::kDict, pop_mark());

      case 0x80:  // PROTO
        return take(1, nullptr);
      case 0x95:  // FRAME
        return take(8, nullptr);
      default:
        refuse_opcode(opcode);
    }
  }

  [[noreturn]] void refuse_opcode(uint8_t opcode) {
    constexpr size_t kLongestName = 100;
    const auto line = [&] {
      std::string text;
      for (uint8_t letter = 0; text.size() < kLongestName && (letter = byte()) != '\n';) {
        text += static_cast<char>(letter);
      }
      return text;
    };
    std::string wish;
    if (opcode == 'c' || opcode == 'i') {  // GLOBAL, INST
      const std::string module = line();
      wish = fmt::format("import {}.{}", module, line());
    } else if (opcode == 0x93) {  // STACK_GLOBAL
      const std::string_view name = data_.text(pop()).substr(0, kLongestName);
      wish = fmt::format("import {}.{}", data_.text(pop()).substr(0, kLongestName), name);
    } else if (opcode >= 0x82 && opcode <= 0x84) {  // EXT1 to EXT4
      wish = "import a registered extension";
    } else if (std::string_view("RbPQo\x81\x92").find(static_cast<char>(opcode)) !=
               std::string_view::npos) {
      wish = "build an object";
    } else if (position() == 1 || std::string_view("IgLpSVF").find(static_cast<char>(opcode)) !=
                                      std::string_view::npos) {
      data_.refuse(
          "is not a pickle of protocol 2 or later. Give the file that "
          "torch.cuda.memory._dump_snapshot() wrote.");
    } else {
      refuse_as_damaged();
    }
    data_.refuse(
        fmt::format("asks to {}, so it is refused; nothing was imported or run. A snapshot from "
                    "torch.cuda.memory._dump_snapshot() holds only plain data.",
                    wish));
  }

  [[noreturn]] void refuse_as_damaged() const {
    data_.refuse(fmt::format("is damaged at byte {}. Copy it again, in binary mode.", position()));
  }

  [[noreturn]] void refuse_as_cut() const {
    data_.refuse(
        fmt::format("is cut short, after {} bytes. Copy it again; or the job was killed "
                    "while it wrote the file.",
                    size_));
  }

  [[noreturn]] void refuse_to_read() const {
    throw trace::Error(fmt::format("cannot read {}: {}. Check the path and its permissions.",
                                   data_.path_.string(), std::strerror(errno)));
  }

  [[nodiscard]] uint64_t position() const { return buffer_offset_ + next_; }

  void refill() {
    buffer_offset_ += next_;
    next_ = 0;
    buffer_.resize(std::min<uint64_t>(kBufferBytes, size_ - buffer_offset_));
    const ssize_t count = buffer_.empty() ? 0 : read(file_.get(), buffer_.data(), buffer_.size());
    if (count <= 0) {
      count < 0 ? refuse_to_read() : refuse_as_cut();
    }
    buffer_.resize(count);
    if (trace::on_progress) {
      trace::on_progress(data_.path_, static_cast<double>(position()) / static_cast<double>(size_));
    }
  }

  uint8_t byte() {
    if (next_ == buffer_.size()) [[unlikely]] {
      refill();
    }
    return buffer_[next_++];
  }

  uint64_t number(uint64_t bytes) {
    uint64_t value = 0;
    for (uint64_t place = 0; place < bytes; ++place) {
      value |= uint64_t{byte()} << 8 * place;
    }
    return value;
  }

  // Skips the bytes if `out` is null.
  void take(uint64_t bytes, std::string* out) {
    if (bytes > size_ - position()) {
      refuse_as_cut();
    }
    while (bytes != 0) {
      if (next_ == buffer_.size()) {
        refill();
      }
      const size_t part = std::min<uint64_t>(bytes, buffer_.size() - next_);
      if (out != nullptr) {
        out->append(buffer_, next_, part);
      }
      next_ += part;
      bytes -= part;
    }
  }

  void push(Type type, size_t index) {
    if (index > PickleValue::kMaxIndex) {
      refuse_as_dense();
    }
    stack_.emplace_back(type, static_cast<uint32_t>(index));
  }

  [[noreturn]] void refuse_as_dense() const {
    data_.refuse(
        "holds more objects than a snapshot of its size can. Give the file that "
        "torch.cuda.memory._dump_snapshot() wrote.");
  }

  void push_other(uint64_t bytes) {
    take(bytes, nullptr);
    stack_.emplace_back();
  }

  void push_integer(int64_t value) {
    if (value >= 0 && value <= PickleValue::kMaxIndex) {
      return push(Type::kSmallInteger, value);
    }
    push(Type::kInteger, data_.integers_.size());
    data_.integers_.push_back(value);
  }

  // Little-endian, with a sign.
  void push_long(uint64_t bytes) {
    if (bytes > 8) {
      return push_other(bytes);
    }
    const uint64_t unused = (64 - 8 * bytes) % 64;
    push_integer(static_cast<int64_t>(number(bytes) << unused) >> unused);
  }

  void push_text(uint64_t bytes) {
    take(bytes, &data_.letters_);
    push(Type::kText, data_.text_starts_.size() - 1);
    data_.text_starts_.push_back(data_.letters_.size());
  }

  // An empty one takes a byte of the file, and many of memory. Snapshots have one in 16 or fewer.
  void push_container(Type type, size_t items) {
    constexpr uint64_t kFewestBytesForEach = 8;
    const size_t index = data_.containers_.size();
    if (index > kBufferBytes + position() / kFewestBytesForEach) {
      refuse_as_dense();
    }
    data_.containers_.emplace_back();
    depths_.push_back(1);
    move_into(type, index, items);
    push(type, index);
  }

  void extend(Type type, size_t items) {
    require(items + 1);
    const PickleValue container = stack_[stack_.size() - items - 1];
    if (container.type() != type) {
      refuse_as_damaged();
    }
    move_into(type, container.index(), items);
  }

  void move_into(Type type, size_t container, size_t count) {
    require(count);
    if (type == Type::kDict && count % 2 != 0) {
      refuse_as_damaged();
    }
    const std::span items = std::span(stack_).last(count);
    int depth = depths_[container];
    for (const PickleValue item : items) {
      depth = item.is_container() ? std::max(depth, depths_[item.index()] + 1) : depth;
    }
    check_depth(depth);
    depths_[container] = static_cast<uint8_t>(depth);
    std::vector<PickleValue>& all = data_.containers_[container];
    all.insert(all.end(), items.begin(), items.end());
    stack_.resize(stack_.size() - count);
  }

  void check_depth(size_t depth) const {
    if (depth > kMaxPickleDepth) {
      data_.refuse(
          fmt::format("is nested more than {} deep, which no snapshot is. Give the file "
                      "that torch.cuda.memory._dump_snapshot() wrote.",
                      kMaxPickleDepth));
    }
  }

  // That many values must lie above the last mark.
  void require(size_t values) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < values) {
      refuse_as_damaged();
    }
  }

  PickleValue pop() {
    require(1);
    const PickleValue top = stack_.back();
    stack_.pop_back();
    return top;
  }

  // Returns how many values lay above it.
  size_t pop_mark() {
    if (marks_.empty()) {
      refuse_as_damaged();
    }
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void remember(uint64_t index) {
    require(1);
    if (index > position()) {
      refuse_as_damaged();
    }
    memo_.resize(std::max<size_t>(memo_.size(), index + 1));
    memo_[index] = stack_.back();
  }

  void recall(uint64_t index) {
    if (index >= memo_.size()) {
      refuse_as_damaged();
    }
    stack_.push_back(memo_[index]);
  }

  PickleData& data_;
  File file_;
  uint64_t size_ = 0;
  std::string buffer_;
  uint64_t buffer_offset_ = 0;  // in the file
  size_t next_ = 0;             // in the buffer
  std::vector<PickleValue> stack_;
  std::vector<size_t> marks_;
  std::vector<PickleValue> memo_;
  std::vector<uint8_t> depths_;  // of each container
};

PickleData::PickleData(const std::filesystem::path& path) : path_(path) {
  root_ = PickleParser(*this).parse();
}

void PickleData::refuse(const std::string& problem) const {
  throw trace::Error(path_.string() + " " + problem);
}

std::optional<int64_t> PickleData::integer(PickleValue value) const {
  if (value.type() == PickleValue::Type::kInteger) {
    return integers_[value.index()];
  }
  return value.type() == PickleValue::Type::kSmallInteger ? std::optional<int64_t>(value.index())
                                                          : std::nullopt;
}

std::string_view PickleData::text(PickleValue value) const {
  if (value.type() != PickleValue::Type::kText) {
    return {};
  }
  const uint64_t start = text_starts_[value.index()];
  return {letters_.data() + start, text_starts_[value.index() + 1] - start};
}

std::span<const PickleValue> PickleData::items(PickleValue value, PickleValue::Type type) {
  if (value.type() != type) {
    return {};
  }
  const std::vector<PickleValue>& all = containers_[value.index()];
  if (all.size() > items_left_) {
    refuse(
        "refers to the same data again and again, which no snapshot does. Give the file that "
        "torch.cuda.memory._dump_snapshot() wrote.");
  }
  items_left_ -= all.size();
  return all;
}

std::span<const PickleValue> PickleData::list(PickleValue value) {
  return items(value, PickleValue::Type::kList);
}

PickleData::Dict PickleData::dict(PickleValue value) {
  Dict dict;
  dict.data_ = this;
  dict.items_ = items(value, PickleValue::Type::kDict);
  return dict;
}

PickleValue PickleData::Dict::operator[](std::string_view key) const {
  for (size_t index = items_.size(); index != 0; index -= 2) {  // as in Python, the last one counts
    if (data_->text(items_[index - 2]) == key) {
      return items_[index - 1];
    }
  }
  return {};
}

}  // namespace vramtap::tools
