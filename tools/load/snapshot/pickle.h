// Reads the plain data of a Python pickle, protocols 2 to 5. It has no way to import or call
// anything, and refuses a file that asks for that.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace vramtap::tools {

// docs/snapshots.md states these.
inline constexpr uint64_t kMaxPickleBytes = uint64_t{8} << 30;
inline constexpr int kMaxPickleDepth = 32;

// It is small, since a snapshot has some for each frame of each entry.
class PickleValue {
 public:
  enum class Type : uint8_t { kOther, kSmallInteger, kInteger, kText, kList, kDict };
  static constexpr uint32_t kMaxIndex = (uint32_t{1} << 29) - 1;

  PickleValue() = default;
  PickleValue(Type type, uint32_t index) : bits_(index << 3 | static_cast<uint32_t>(type)) {}

  [[nodiscard]] Type type() const { return static_cast<Type>(bits_ & 7); }
  [[nodiscard]] bool is_container() const { return type() >= Type::kList; }
  // Among the values of its type. Those that the pickle shares have one index.
  [[nodiscard]] uint32_t index() const { return bits_ >> 3; }

 private:
  uint32_t bits_ = 0;
};

// Tuples and sets are lists, booleans are integers, and None, floats and bytes are kOther.
class PickleData {
 public:
  // Throws trace::Error.
  explicit PickleData(const std::filesystem::path& path);

  [[nodiscard]] PickleValue root() const { return root_; }
  // Each gives nothing for a value of another type.
  [[nodiscard]] std::optional<int64_t> integer(PickleValue value) const;
  [[nodiscard]] std::string_view text(PickleValue value) const;
  // A small pickle can refer to one large list again and again. So these two throw trace::Error
  // once they have given more items than the file has bytes.
  std::span<const PickleValue> list(PickleValue value);

  class Dict {
   public:
    [[nodiscard]] PickleValue operator[](std::string_view key) const;
    [[nodiscard]] std::optional<int64_t> integer(std::string_view key) const {
      return data_->integer((*this)[key]);
    }
    [[nodiscard]] std::string_view text(std::string_view key) const {
      return data_->text((*this)[key]);
    }

   private:
    friend PickleData;
    const PickleData* data_ = nullptr;
    std::span<const PickleValue> items_;  // keys and values in turn
  };
  Dict dict(PickleValue value);

  // `problem` follows the file's name.
  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  friend class PickleParser;
  std::span<const PickleValue> items(PickleValue value, PickleValue::Type type);

  std::filesystem::path path_;
  PickleValue root_;
  std::deque<int64_t> integers_;
  std::string letters_;
  std::vector<uint64_t> text_starts_ = {0};  // in `letters_`, and then its end
  std::deque<std::vector<PickleValue>> containers_;
  uint64_t items_left_ = 0;
};

}  // namespace vramtap::tools
